"""Registries of named parts, such as encoders, and the transfer of users' registrations to other processes."""

import inspect
import json
import logging
import re
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Generic, ParamSpec, TypeVar

import cloudpickle
from gymnasium.envs.registration import load_env_creator

from touchgym.config import validation
from touchgym.plugins import user_code

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

logger = logging.getLogger(__name__)

Part = TypeVar("Part")
Result = TypeVar("Result")
Parameters = ParamSpec("Parameters")

NAME_PATTERN = re.compile(r"[A-Za-z0-9][\w.-]*")
_PROCESS_ID = uuid.uuid4().hex  # a forked process keeps it, together with the registrations


@dataclass(frozen=True)
class _LocalRegistration:
    factory: Callable[..., object]
    source_files: tuple[Path, ...]

    def serialize(self) -> "_ReceivedRegistration":
        source_files = (*self.source_files, *user_code.list_user_source_files())
        try:
            return _ReceivedRegistration(
                cloudpickle.dumps(self.factory), source_files, user_code.get_user_search_path()
            )
        except Exception as error:  # raised later, and only in a job that uses this part
            return _ReceivedRegistration(b"", source_files, [], f"{self.factory!r:.100} cannot be pickled: {error}")


@dataclass(frozen=True)
class _ReceivedRegistration:
    """It is unpickled on first use, so that a job that needs no encoder does not import torch."""

    payload: bytes
    source_files: tuple[Path, ...]
    search_path: list[Path]
    pickling_error: str | None = None

    @cached_property
    def factory(self) -> Callable[..., object]:
        if self.pickling_error is not None:
            raise ValueError(f"a registered part did not reach this worker process: {self.pickling_error}")
        with user_code.user_import_scope(self.search_path):
            return cloudpickle.loads(self.payload)

    def serialize(self) -> "_ReceivedRegistration":
        return _ReceivedRegistration(self.payload, self.source_files, self.search_path, self.pickling_error)


_REGISTRATIONS: dict[tuple[str, str], _LocalRegistration | _ReceivedRegistration] = {}  # by (kind, name)


class Registry(Generic[Part]):
    """Maps names to factories of one `kind`: ours, those passed to `register`, and those of installed entry points.

    `builtins` maps names to "module:name" references, which are imported on first use. A factory is called as
    `factory(spec, **options)`.
    """

    def __init__(self, kind: str, builtins: Mapping[str, str]) -> None:
        self.kind = kind
        self.builtins = builtins
        self.entry_point_group = f"touchgym.{kind}s"

    def register(self, name: str, factory: Callable[..., Part]) -> None:
        """Replace any earlier registration of `name`, because a user's module may be imported more than once."""
        if not isinstance(name, str) or not NAME_PATTERN.fullmatch(name):
            raise ValueError(f"{self.kind} name must match {NAME_PATTERN.pattern}, not {name!r:.60}")
        if name in self.builtins:
            raise ValueError(f"{self.kind} {name!r} is built in and cannot be replaced; choose another name")
        source_files = _find_source_files(factory) if callable(factory) else None
        if source_files is None or not _accepts_spec(factory):
            raise ValueError(
                f"{self.kind} {name!r} must be a class or function that takes a spec, not {factory!r:.100}"
            )
        previous = _REGISTRATIONS.get((self.kind, name))
        if isinstance(previous, _LocalRegistration) and previous.source_files != source_files:
            logger.warning("%s %r now means %r, which replaces %r", self.kind, name, factory, previous.factory)
        _REGISTRATIONS[self.kind, name] = _LocalRegistration(factory, source_files)

    def list_names(self) -> list[str]:
        registered_names = [name for kind, name in _REGISTRATIONS if kind == self.kind]
        installed_names = sorted(self._find_entry_points().names)
        return list(dict.fromkeys([*self.builtins, *registered_names, *installed_names]))

    def _find_entry_points(self) -> "EntryPoints":
        from importlib.metadata import entry_points  # too slow for `import touchgym`

        return entry_points(group=self.entry_point_group)

    def load_factory(self, name: str) -> Callable[..., Part]:
        """`name` is only a key, never a module to import, so it may come from an untrusted file."""
        if name in self.builtins:
            return load_env_creator(self.builtins[name])  # type: ignore[return-value]
        if registration := _REGISTRATIONS.get((self.kind, name)):
            user_code.record_source_files(registration.source_files)
            return registration.factory  # type: ignore[return-value]
        for entry_point in self._find_entry_points().select(name=name):
            try:
                factory = entry_point.load()
            except (ImportError, AttributeError) as error:
                raise ValueError(f"cannot load {self.kind} {name!r} from {entry_point.value}: {error}") from None
            user_code.record_source_files(_find_source_files(factory))
            return factory
        raise ValueError(
            f"{self.kind} {name!r:.60} is not registered; choose from {', '.join(self.list_names())}, call "
            f"touchgym.register_{self.kind} first, or pass --plugin with the file that does"
        )

    def resolve_options(self, name: str, options: Mapping[str, object], config_key: str) -> dict[str, object]:
        """Validate `options` against the factory's parameters. Return them as JSON values, with its defaults added.

        Stored defaults keep a checkpoint's meaning when the factory's defaults change. Errors name `config_key`.
        """
        if not isinstance(options, Mapping):
            raise ValueError(f"{config_key} must be a table, not {options!r:.60}")
        if name in self.builtins:
            if options:
                raise ValueError(f"{self.kind} {name!r} takes no {config_key}, but got {', '.join(options)}")
            return {}
        _, *parameters = inspect.signature(self.load_factory(name)).parameters.values()
        variadic_kinds = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
        named_parameters = {
            parameter.name: parameter for parameter in parameters if parameter.kind not in variadic_kinds
        }
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            for key in options:
                validation.validate_choice(f"key of {config_key} for {self.kind} {name!r},", key, named_parameters)
        resolved = {}
        for key, parameter in named_parameters.items():
            if parameter.default is parameter.empty and key not in options:
                raise ValueError(f"{self.kind} {name!r} needs {config_key}.{key}")
            with suppress(TypeError):  # a default that is not a JSON value is not stored
                resolved[key] = json.loads(json.dumps(parameter.default))
        try:
            return resolved | json.loads(json.dumps(dict(options)))
        except TypeError as error:
            raise ValueError(
                f"{config_key} must contain strings, numbers, booleans, lists or tables: {error}"
            ) from None


def _accepts_spec(factory: Callable[..., object]) -> bool:
    try:
        inspect.signature(factory).bind_partial(None)
    except (TypeError, ValueError):
        return False
    return True


def _find_source_files(factory: Callable[..., object]) -> tuple[Path, ...]:
    if isinstance(factory, partial):
        return _find_source_files(factory.func)
    try:
        return (Path(inspect.getfile(factory)).resolve(),)
    except (TypeError, OSError):  # defined interactively
        return ()


def load_plugin(source: str) -> None:
    """Import a .py file or a module for its registrations. With `module:function`, also call that function."""
    if user_code.REFERENCE.fullmatch(source):
        function = user_code.import_reference(source)
        try:
            inspect.signature(function).bind()  # type: ignore[arg-type]
        except TypeError:
            raise ValueError(f"plugin {source} must be a function without parameters that registers parts") from None
        function()  # type: ignore[operator]
    else:
        user_code.import_user_module(source)


def bind_registrations(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Return a callable that gives its process this process's current registrations, and then calls `function`."""
    registrations = {key: registration.serialize() for key, registration in _REGISTRATIONS.items()}
    return partial(_call_with_registrations, _PROCESS_ID, registrations, function)


def _call_with_registrations(
    sender_id: str,
    registrations: Mapping[tuple[str, str], _ReceivedRegistration],
    function: Callable[Parameters, Result],
    /,
    *args: Parameters.args,
    **kwargs: Parameters.kwargs,
) -> Result:
    if sender_id != _PROCESS_ID:
        _REGISTRATIONS.clear()  # a Dask worker may hold those of another client
        _REGISTRATIONS.update(registrations)
    return function(*args, **kwargs)
