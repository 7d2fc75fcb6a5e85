"""Mixtures of experts: choosing experts, sorting tokens by them, and summing their results."""
