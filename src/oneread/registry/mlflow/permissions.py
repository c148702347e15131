"""Which of the permissions in MLflow's admin screen this server can honour.

The studies' pages and oneread's routes know only the roles reader, writer and admin. MLflow would
store any other permission and apply it to its own routes alone, so such a permission is refused.
"""

from collections.abc import Callable
from typing import Any

WRITERS = "writer"
"""An MLflow role, so that its admin pages can assign it too."""
_ONLY_ROLES = (
    "This server cannot honour that permission, so it was not set. Every user reads every study, "
    f"and only a user with the role `{WRITERS}` writes. Give or take that role, or name `editors:` "
    "in a study's file. To hide a study from a user, keep it on another server."
)


def is_writer(store: Any, user_id: int) -> bool:
    return any(role.name == WRITERS for role in store.list_user_roles(user_id))


def restrict(store: Any) -> None:
    """`store` is MLflow's store of users, through which each of its routes makes a change."""
    from oneread.registry.mlflow.serving import refusal

    def is_writers(role_id: int) -> bool:
        return bool(store.get_role(role_id).name == WRITERS)

    def adds_to_a_writer(name: str, kind: str, resource: str, permission: str) -> bool:
        return permission in ("EDIT", "MANAGE") and is_writer(store, store.get_user(name).id)

    def allow(method: str, rule: Callable[..., bool]) -> None:
        change = getattr(store, method)

        def checked(*arguments: Any, **options: Any) -> Any:
            if not rule(*arguments):
                raise refusal(_ONLY_ROLES)
            return change(*arguments, **options)

        setattr(store, method, checked)

    for method in ("create_role", "update_role", "add_role_permission", "update_role_permission"):
        allow(method, lambda *_: False)
    allow("grant_user_resource_permission", adds_to_a_writer)
    allow("assign_role_to_user", lambda _, role_id: is_writers(role_id))
    # What an earlier release let the admin set can still be removed.
    allow("delete_role", lambda role_id: not is_writers(role_id))
    allow("remove_role_permission", lambda n: not is_writers(store.get_role_permission(n).role_id))


def denied_users(store: Any) -> list[str]:
    """The users who were denied something before such permissions were refused."""
    return [
        user.username
        for user, roles in store.list_users_with_roles()
        if any(grant.permission == "DENY" for role in roles for grant in role.permissions)
    ]
