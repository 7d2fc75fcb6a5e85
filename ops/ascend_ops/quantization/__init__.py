"""Operators that quantise and dequantise, alone or fused with a norm or an activation."""
