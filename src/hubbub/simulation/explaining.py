"""`hb.explain`."""

import traceback
from collections.abc import Callable

from hubbub.compiled import native_engine
from hubbub.core.engine import engine_of
from hubbub.core.errors import AccessError, CompileError, HubbubError, InputError, RunError
from hubbub.simulation import fallback
from hubbub.simulation.model import Model
from hubbub.simulation.options import Arguments

_COMPILED: Arguments = {"engine": "compiled", "partitions": 1}


class Explanation(str):
    """Text that shows as it prints, in a notebook or at the prompt."""

    __repr__ = str.__str__


def explain(model: Model | type[Model]) -> str:
    """What the compiled engine makes of a model, or of a class with its default parameters.

    The text has all refusals, which methods run as machine code, why the others stay Python, and
    the types of the attributes. The model may be on either engine, and is not changed: if it has
    not been set up or is not compiled, this works on a copy.
    """
    if isinstance(model, type) and issubclass(model, Model):
        return explanation(model, lambda: _compiled(model))[0]
    if not isinstance(model, Model):
        raise InputError(f"explain takes a model, or a subclass of hb.Model, not {model!r}.")
    if engine_of(model).control.runner is not None:
        raise RunError("This model is running. Call explain before or after a run.")
    is_ready = model.engine == "compiled" and model.partitions == 1 and model._runner.setup_ended
    return explanation(type(model), lambda: model if is_ready else _compiled_copy(model))[0]


def _compiled(cls: type[Model]) -> Model:
    return cls(**_COMPILED) if cls.__init__ is Model.__init__ else _compiled_copy(cls())


def _compiled_copy(model: Model) -> Model:
    from hubbub.simulation.saving import duplicate

    try:
        plain = duplicate(model, {"engine": "python", "partitions": 1})
    except HubbubError as error:
        raise InputError(
            "explain works on a copy of this model, and cannot make one. Give it the model's "
            f'class, or a model that has engine="compiled" and has had run(0).\n{error}'
        ) from None
    return duplicate(plain, _COMPILED)


def explanation(cls: type, make: Callable[[], Model], steps: int = 0) -> tuple[Explanation, bool]:
    """The text, and whether the model compiles. `make` gives it on the compiled engine."""
    from hubbub.compiled.limits import MARK
    from hubbub.compiled.report import report

    refusals: list[str] = []
    sections: list[str] = []
    try:
        model = make()
        model._runner.set_up()
        refusals, sections = report(native_engine(model))
        if steps and not refusals:
            model.run(steps)
            refusals, sections = report(native_engine(model))
    except Exception as error:
        if not (isinstance(error, (CompileError, AccessError)) or hasattr(error, MARK)):
            raise
        refusals = [_with_place(error)]
    count = f"{len(refusals)} refusal{'s' * (len(refusals) > 1)}"
    verdict = f"does not compile, with {count}:" if refusals else "compiles."
    text = "\n\n".join([f"{cls.__name__} {verdict}", *refusals, *sections])
    return Explanation(text), not refusals


def _with_place(error: Exception) -> str:
    """A refusal of the compiler's names its line. One at run time has it in its traceback."""
    own = [pair for pair in traceback.walk_tb(error.__traceback__) if fallback.is_users(pair[0])]
    if str(error).startswith('File "') or not own:
        return str(error)
    place = traceback.StackSummary.extract(iter(own[-1:])).format()[0]
    return f"{place.strip()}\n{error}"
