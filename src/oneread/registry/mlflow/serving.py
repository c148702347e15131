"""What the guarded stores share: the workspace that is being served, and their refusals."""

from typing import TYPE_CHECKING

from mlflow.exceptions import MlflowException

if TYPE_CHECKING:
    from oneread.registry.storage import Storage

served: "list[Storage]" = []
"""The workspace that this process serves over HTTP, if it is a server."""


def refusal(message: str) -> MlflowException:
    """As a 400, whose text MLflow's UI shows and its client does not retry."""
    error: MlflowException = MlflowException.invalid_parameter_value(message)
    return error
