"""Tables of users, logins and API tokens."""

from datetime import datetime

from laserscar_pacs.db.schema.columns import NumberedRow, TableRow, column, table


class UserRow(TableRow):
    name: str = column(primary_key=True)
    role: str
    password_hash: str
    created_at: datetime
    subject: str | None  # how the provider of single sign-on knows them for good


users = table("users", UserRow)


class LoginRow(TableRow):
    hash: str = column(primary_key=True)
    name: str = column(refers_to="users.name")
    created_at: datetime
    seen_at: datetime


logins = table("logins", LoginRow)


class LoginAttemptRow(NumberedRow):
    name_hash: str
    address: str
    at: datetime


login_attempts = table("login_attempts", LoginAttemptRow)


class TokenRow(TableRow):
    name: str = column(primary_key=True)
    hash: str = column(unique=True)
    created_at: datetime


api_tokens = table("api_tokens", TokenRow)
