"""A user's own function as a model."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module, invalidate_caches
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from xxhash import xxh3_64_hexdigest

from groundscore.errors import GroundscoreError, shorten
from groundscore.models.content import content_of
from groundscore.models.model import Model, Reply, Request
from groundscore.models.options import ModelOptions
from groundscore.models.returns import to_reply
from groundscore.patterns import regex

Function = Callable[[Any, str], Any]

_IMPORT_PATH = regex(r"([\w.]+|.+\.py):[\w.]+")
_PLAIN = (str, int, float, type(None))


class FunctionModel(Model):
    """Calls `function(photo, text)` once per query."""

    shares_photo = False

    def __init__(
        self,
        function: Function,
        options: ModelOptions,
        *,
        name: str | None = None,
        concurrency: int = 1,
    ) -> None:
        self._name = name or _name_of(function)
        self._function = function
        self._options = options
        self.dialect = options.dialect
        self.concurrency = concurrency

    def predict(self, requests: Sequence[Request]) -> list[list[Reply]]:
        return [[self._ask(request, text) for text in request.texts] for request in requests]

    def _ask(self, request: Request, text: str) -> Reply:
        prompt = (self._options.prompt or "{e}").replace("{e}", text)
        try:
            # A function that draws on its photo must not change it for the next query.
            returned = self._function(request.photo.copy(), prompt)
        except GroundscoreError:
            raise
        except Exception as error:
            return Reply.failed(error)
        try:
            return to_reply(returned, *request.photo.size, self.dialect, concept=request.concept)
        except (TypeError, ValueError, KeyError) as error:
            return Reply(error=f"the function returned {shorten(repr(returned))}: {error}")

    def settings(self) -> dict[str, Any]:
        return {
            "model": self._name,
            "revision": self._options.revision,
            "prompt": self._options.prompt,
        }

    def identity(self) -> dict[str, Any]:
        return content_of(self._function)


def _name_of(function: Any) -> str:
    """What tells this function from another, in any process."""
    if isinstance(function, partial):
        bound = [*enumerate(function.args), *sorted(function.keywords.items())]
        plain = ", ".join(f"{key}={value!r}" for key, value in bound if isinstance(value, _PLAIN))
        # A digest, since an argument may be a key.
        return f"{_name_of(function.func)}({xxh3_64_hexdigest(ascii(plain).encode())})"
    named = function if hasattr(function, "__qualname__") else type(function)
    name = f"{named.__module__}:{named.__qualname__}"
    if name.endswith("<lambda>"):
        code = function.__code__
        values = [value for value in code.co_consts if not isinstance(value, CodeType | frozenset)]
        name += xxh3_64_hexdigest(ascii([code.co_code, code.co_names, values]).encode())
    return name


def is_own_code(model: object) -> bool:
    """Whether this is a user's object, or names one as `module:name` or `file.py:name`."""
    if not isinstance(model, str | Path):
        return True
    return bool(_IMPORT_PATH.fullmatch(str(model))) and not Path(model).exists()


class _Importer:
    """Imports from one folder at a time, since two models' folders may use the same names."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._modules_before: set[str] = set()
        self._added_to_path = False
        self._files: dict[Path, tuple[bytes, ModuleType]] = {}

    def module(self, name: str) -> ModuleType:
        self._enter(Path.cwd())
        return import_module(name)

    def file(self, path: Path) -> ModuleType:
        """The file as it is now, whatever has been imported under its name."""
        self._enter(path.parent)
        source = path.read_bytes()
        if path not in self._files or self._files[path][0] != source:
            self._files[path] = source, _execute(path, source)
        return self._files[path][1]

    def _enter(self, folder: Path) -> None:
        invalidate_caches()
        if folder != self._folder:
            self._leave()
            self._folder, self._modules_before = folder, set(sys.modules)
            self._added_to_path = str(folder) not in sys.path
        if str(folder) not in sys.path:
            sys.path.insert(0, str(folder))

    def _leave(self) -> None:
        self._files.clear()
        if not self._added_to_path:
            return
        new = [name for name in list(sys.modules) if name not in self._modules_before]
        own = {name for name in new if "." not in name and self._holds(sys.modules[name])}
        for name in new:
            if name.partition(".")[0] in own:
                del sys.modules[name]
        if str(self._folder) in sys.path:
            sys.path.remove(str(self._folder))

    def _holds(self, module: ModuleType) -> bool:
        spec = getattr(module, "__spec__", None)
        places = spec and (spec.submodule_search_locations or [spec.origin or ""])
        return any(Path(place).parent == self._folder for place in places or ())


def _execute(path: Path, source: bytes) -> ModuleType:
    spec = spec_from_file_location(path.stem, path)
    assert spec is not None
    namesake = sys.modules.get(path.stem)
    module = sys.modules[path.stem] = module_from_spec(spec)
    try:
        # Not through Python's cache, which misses an edit of the same length in the same second.
        exec(compile(source, path, "exec"), vars(module))
    finally:
        if namesake is not None and getattr(namesake, "__file__", None) != str(path):
            sys.modules[path.stem] = namesake
    return module


_IMPORTER = _Importer()


def import_object(spec: str) -> Any:
    """What `module:name` or `path/to/file.py:name` names. The current folder is searched first."""
    where, _, name = spec.rpartition(":")
    try:
        is_file = where.endswith(".py")
        module = _IMPORTER.file(Path(where).resolve()) if is_file else _IMPORTER.module(where)
        return attrgetter(name)(module)
    except Exception as error:
        raise GroundscoreError(
            f"--model {spec}: {type(error).__name__}: {error}. Give `module:name` or "
            "`file.py:name` for a function of your own, or add --base-url for a server's model."
        ) from error
