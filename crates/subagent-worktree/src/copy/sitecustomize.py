"""Has Python import a project from its copy, where an editable install names the checkout.

Python loads this at start-up from PYTHONPATH, after it has read the `.pth` files of its
environment. The file `places` beside it holds the two folders, parted by a NUL.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import os
import sys

# Importing `typing` would slow down every start of Python.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType

HERE = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(HERE, "places"), "rb") as places:
    CHECKOUT, COPY = (os.fsdecode(place) for place in places.read().split(b"\0"))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder + os.sep)


# An environment inside the checkout is no source, and is not in the copy.
ENVIRONMENTS = [
    prefix
    for prefix in map(os.path.realpath, (sys.prefix, sys.base_prefix))
    if not is_within(CHECKOUT, prefix)
]


def in_copy(path: str) -> str | None:
    """The place in the copy of a source of the checkout, or None for any other path."""
    real = os.path.realpath(path)
    is_installed = "site-packages" in real[len(CHECKOUT) :].split(os.sep)
    if not is_within(real, CHECKOUT) or is_within(real, COPY) or is_installed:
        return None
    if any(is_within(real, environment) for environment in ENVIRONMENTS):
        return None
    return COPY + real[len(CHECKOUT) :]


class Redirect:
    """Asks the other finders, and moves whatever they find in the checkout to the copy."""

    def find_spec(
        self,
        name: str,
        path: Sequence[str] | None = None,
        target: ModuleType | None = None,
    ) -> importlib.machinery.ModuleSpec | None:
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = (
                finder.find_spec(name, path, target)
                if hasattr(finder, "find_spec")
                else None
            )
            if spec is None:
                continue
            moved = in_copy(spec.origin) if spec.has_location and spec.origin else None
            if moved is None:
                return spec
            if not os.path.exists(moved):
                # To return None would let the next finder load the checkout's.
                raise ModuleNotFoundError(
                    f"No module named {name!r} in {COPY}", name=name
                )
            return importlib.util.spec_from_file_location(name, moved)
        return None


def run_the_one_that_this_hides() -> None:
    others = [entry for entry in sys.path if os.path.abspath(entry) != HERE]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec is not None and spec.loader is not None:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


# The checkout's folders stay on the path, behind the copy's, for the metadata of packages in them.
sys.path[:] = [
    place
    for entry in sys.path
    for place in (in_copy(entry), entry)
    if place is not None
]
sys.meta_path.insert(0, Redirect())
run_the_one_that_this_hides()
