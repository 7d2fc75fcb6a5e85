import importlib

for name in "calls", "fused", "training", "bugs":
    importlib.import_module(name)
