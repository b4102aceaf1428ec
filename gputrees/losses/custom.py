"""A loss that the user gives as a function of arrays."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from gputrees.losses.base import GIVEN, Loss, Sample
from gputrees_backends.protocol import Array, Backend, Batch, Scored

PARTS = ("gradient", "hessian", "loss")


@dataclass(frozen=True)
class CustomLoss(Loss):
    """function(y, raw) -> (gradient, hessian) or (gradient, hessian, loss), each of raw's shape."""

    function: Callable[..., Any] = field(kw_only=True)

    def parts(self, backend: Backend, rows: Scored) -> list[Array]:
        """Return what the function does, as checked (outputs, rows) tables."""
        xp = backend.xp
        # Copies, so that a function that works in place harms nothing.
        y, raw = (xp.asarray(own[0, :] if own.shape[0] == 1 else own.T, copy=True) for own in rows[1::-1])
        given = self.function(y, raw)
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise ValueError("loss must return (gradient, hessian) or (gradient, hessian, loss).")
        tables = []
        for name, part in zip(PARTS, given, strict=False):
            part = xp.asarray(part, dtype=xp.float64, device=backend.device)
            if part.shape not in ((), raw.shape):
                raise ValueError(f"The {name} that loss returns must have shape {raw.shape}, not {part.shape}.")
            if not xp.all(xp.isfinite(part) & (part >= 0) if name == "hessian" else xp.isfinite(part)):
                raise ValueError(
                    f"The {name} that loss returns must be finite{' and not negative' * (name == 'hessian')}."
                )
            tables.append(xp.empty_like(rows.scores))
            tables[-1][...] = part.T if part.ndim == 2 else part
        return tables

    def differentiate(self, backend: Backend, sample: Sample, constants: Array, batch: Batch) -> None:
        gradients, hessians, *_ = self.parts(backend, sample.rows)
        backend.differentiate(GIVEN, Scored(gradients, hessians, sample.rows.weights), constants, batch)

    def evaluate(self, backend: Backend, sample: Sample, constants: Array, batch: Batch) -> None:
        _, hessians, *values = self.parts(backend, sample.rows)
        if not values:
            raise ValueError(
                "To choose or score the rounds, loss must return each row's loss after the gradient and the hessian. "
                "Otherwise set n_estimators, and for any validation a scoring."
            )
        backend.differentiate(GIVEN, Scored(values[0], hessians, sample.rows.weights), constants, batch)


def custom(function: Callable[..., Any], outputs: int) -> Loss:
    return CustomLoss(GIVEN, GIVEN, (0.0,) * outputs, (0.0,) * outputs, start_is_a_guess=True, function=function)
