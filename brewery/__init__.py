"""Brewery: a fast, exact ETL engine.

The command line and every brewer import this package, so each public name is loaded only when it is asked for.
"""

TYPE_CHECKING = False  # Importing `typing` for this would cost them milliseconds.

if TYPE_CHECKING:
    from brewery.coordinator.run.report import Report
    from brewery.errors import BreweryError, DataError, JobError, OutsideError
    from brewery.pot.brewery import Brewery
    from brewery.pot.declared import Ingredient
    from brewery.pot.fill import Fill
    from brewery.pot.ingredients import Skim, Steep, Transfuse
    from brewery.pot.pot import Pot, describe
    from brewery.pot.pour import Pour
    from brewery.pot.traits import Argument, Tea
else:
    _MODULES = {
        **dict.fromkeys(("BreweryError", "DataError", "JobError", "OutsideError"), "errors"),
        **dict.fromkeys(("Skim", "Steep", "Transfuse"), "pot.ingredients"),
        **dict.fromkeys(("Argument", "Tea"), "pot.traits"),
        **dict.fromkeys(("Pot", "describe"), "pot.pot"),
        "Brewery": "pot.brewery",
        "Fill": "pot.fill",
        "Ingredient": "pot.declared",
        "Pour": "pot.pour",
        "Report": "coordinator.run.report",
    }

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "Argument",
    "Brewery",
    "BreweryError",
    "DataError",
    "Fill",
    "Ingredient",
    "JobError",
    "OutsideError",
    "Pot",
    "Pour",
    "Report",
    "Skim",
    "Steep",
    "Tea",
    "Transfuse",
    "describe",
]
