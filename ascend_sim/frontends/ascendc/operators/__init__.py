"""Operators as the vendor lays them out: a folder with op_host/ and op_kernel/."""
