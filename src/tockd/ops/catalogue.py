"""Importing every module of this folder is what fills the registry."""

import pkgutil
from importlib import import_module

import tockd.ops

for module in pkgutil.iter_modules(tockd.ops.__path__):
    if module.name != "dispatch":
        import_module(f"tockd.ops.{module.name}")
