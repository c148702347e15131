"""The route by which a server's admin manages its users."""

from typing import Literal

from oneread.errors import InputError
from oneread.registry.part import Part, route

WRITERS = "writer"
"""An MLflow role, so that its admin pages can assign it too."""
WORKSPACE = "default"


class Users(Part):
    @route("admin")
    def put(self, name: str, role: Literal["reader", "writer"], password: str | None) -> None:
        """Create a user, or change one's role or password."""
        from mlflow.exceptions import MlflowException
        from mlflow.server import auth

        store = auth.store
        if password is not None and not (name + password).isascii():
            raise InputError("MLflow's login takes only ASCII names and passwords.")
        try:
            if not store.has_user(name):
                if password is None:
                    raise InputError(f"There is no user `{name}`. Give a password to create one.")
                store.create_user(name, password)
            elif password is not None:
                store.update_user(name, password=password)
                auth._invalidate_user_auth_cache(name)
        except MlflowException as error:
            raise InputError(error.message) from None
        user, writers = store.get_user(name), store.get_role_by_name(WORKSPACE, WRITERS)
        writes = any(held.id == writers.id for held in store.list_user_roles(user.id))
        if writes != (role == WRITERS):
            change = store.unassign_role_from_user if writes else store.assign_role_to_user
            change(user.id, writers.id)
