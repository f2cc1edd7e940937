"""The in-process taps. Importing this module loads none of them."""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple


class Tap(NamedTuple):
    module: str
    """The library's module, which must have been imported before `install`."""
    implementation: str

    def is_supported(self, module: ModuleType) -> bool:
        """Whether this version of the library has what the tap wraps."""
        return bool(import_module(self.implementation).is_supported(module))

    def install(self, module: ModuleType) -> None:
        """Does nothing the second time, nor for a module that is unsupported or only half imported."""
        import_module(self.implementation).install(module)

    def uninstall(self, module: ModuleType) -> None:
        """Does nothing if the tap isn't installed."""
        import_module(self.implementation).uninstall(module)


TAPS = (
    Tap("anthropic", "prefixwatch.taps.sdk"),
    Tap("botocore.client", "prefixwatch.taps.boto"),
    Tap("aiobotocore.client", "prefixwatch.taps.aioboto"),
    Tap("httpx", "prefixwatch.taps.http_clients"),
    Tap("httpx2", "prefixwatch.taps.http_clients"),
)
