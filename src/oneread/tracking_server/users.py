"""The route by which a server's admin manages its users."""

from typing import Literal

from oneread.registry.api.route import Routes, route
from oneread.registry.mlflow import logins


class Users(Routes):
    @route("users/put", "admin")
    def put(
        self, name: str, role: Literal["reader", "writer"] | None, password: str | None
    ) -> None:
        logins.put_user(name, role, password)

    @route("users/role", "admin")
    def role(self, name: str) -> logins.Role | None:
        return logins.role_of(name)
