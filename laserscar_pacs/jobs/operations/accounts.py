"""People's accounts and logins, and other systems' tokens. Only hashes of secrets are kept."""

import re
import secrets
import threading
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import func, select

from laserscar_pacs.db import audit
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.states import UserRole
from laserscar_pacs.db.tables import TokenRow, UserRow, api_tokens, login_attempts, logins, users
from laserscar_pacs.errors import InputError, TooManyAttemptsError
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.support.hashing import sha256_of

SHORTEST_PASSWORD, LONGEST_PASSWORD = 12, 1024
ATTEMPTS_COUNT_FOR = timedelta(minutes=15)
ATTEMPTS_FOR_A_NAME, ATTEMPTS_FROM_AN_ADDRESS = 5, 30
LONGEST_LOGIN = timedelta(hours=12)
VOUCHED = "sso:"  # no local name has a colon, so the provider cannot take one over

_hasher = PasswordHasher()
_hashing = threading.Semaphore(2)  # each takes 64 MB


@dataclass(frozen=True)
class User:
    """A person who is logged in."""

    name: str
    role: UserRole

    def is_at_least(self, role: UserRole) -> bool:
        return list(UserRole).index(self.role) >= list(UserRole).index(role)


class _Login(UserRow):
    """An account, with the time at which its login was last used."""

    seen_at: datetime


def add_user(node: Node, name: str, role: UserRole, password: str, actor: str) -> None:
    name, hashed = _checked_name(name), _hash_password(password)
    with node.database.write() as tx:
        tx.lock_name("users")
        if tx.any(select(users).where(users.c.name == name)):
            raise InputError(f"there is a user {name} already")
        tx.insert(users, name=name, role=role, password_hash=hashed, created_at=tx.now)
        audit.record(tx, audit.Action.USER_CHANGED, None, actor, user=name, change=f"added {role}")


def change_user(
    node: Node, name: str, actor: str, *, role: UserRole | None = None, password: str | None = None
) -> None:
    """Change a role or password. That ends their logins, and lifts a lock after wrong ones."""
    values = {"role": role, "password_hash": None if password is None else _hash_password(password)}
    given = {column: value for column, value in values.items() if value}
    with node.database.write() as tx:
        name = _end_logins(tx, _checked_name(name))
        tx.execute(users.update().where(users.c.name == name).values(given))
        tx.execute(login_attempts.delete().where(login_attempts.c.name_hash == sha256_of(name)))
        change = f"made {role}" if role else "new password"
        audit.record(tx, audit.Action.USER_CHANGED, None, actor, user=name, change=change)


def remove_user(node: Node, name: str, actor: str) -> None:
    with node.database.write() as tx:
        name = _end_logins(tx, name)
        tx.execute(users.delete().where(users.c.name == name))
        audit.record(tx, audit.Action.USER_CHANGED, None, actor, user=name, change="removed")


def log_in(node: Node, name: str, password: str, address: str) -> str | None:
    """Start a login and return its secret, or None when the name or the password is wrong."""
    name = name.strip().lower()
    with node.database.write() as tx:  # counted first, so that many at once gain nothing
        _count_attempt(tx, name, address)
        named = select(users).where(users.c.name == name)
        user = tx.row(UserRow, named) if name.isprintable() else None
    try:
        with _hashing:  # also for an unknown name, so that the time taken tells nothing
            _hasher.verify(user.password_hash if user else _nobodys_hash(), password)
    except VerificationError:
        with node.database.write() as tx:
            # An unknown name is not kept, since it may be a password in the wrong box.
            who = name if user else "unknown"
            audit.record(tx, audit.Action.LOGIN_FAILED, None, who, address=address)
        return None
    with node.database.write() as tx:
        tx.execute(login_attempts.delete().where(login_attempts.c.name_hash == sha256_of(name)))
        return _start_login(tx, name, address)


def log_in_vouched(
    node: Node, subject: str, name: str, role: UserRole | None, address: str
) -> str | None:
    """Start a login for someone whom single sign-on vouches for, unless it gives them no role."""
    about = {"subject": sha256_of(subject), "password_hash": _nobodys_hash()}
    with node.database.write() as tx:
        tx.lock_name("users")
        name, known = _vouched_account(tx, subject, name)
        if (known and known.role) != role:
            tx.execute(logins.delete().filter_by(name=name))
            tx.execute(users.delete().filter_by(name=name))
            if role:
                tx.insert(users, name=name, role=role, created_at=tx.now, **about)
            change = f"made {role}" if role else "removed"
            audit.record(tx, audit.Action.USER_CHANGED, user=name, change=change)
        if role:
            return _start_login(tx, name, address)
        audit.record(tx, audit.Action.LOGIN_FAILED, None, name, address=address)
    return None


def refuse_vouched(node: Node, subject: str, name: str, address: str, cause: str) -> None:
    """Record a single sign-on that admitted nobody. The account stays as it is."""
    with node.database.write() as tx:
        name, _ = _vouched_account(tx, subject, name)
        audit.record(tx, audit.Action.LOGIN_FAILED, None, name, address=address, cause=cause)


def _vouched_account(tx: Transaction, subject: str, name: str) -> tuple[str, UserRow | None]:
    """Return the name that a provider's subject has here, and their account if they have one."""
    if known := tx.row(UserRow, select(users).filter_by(subject=sha256_of(subject))):
        return known.name, known
    name = VOUCHED + "".join(filter(str.isprintable, name.lower()))[:128]
    has_namesake = tx.any(select(users).filter_by(name=name))
    return f"{name}-{sha256_of(subject)[:8]}" if has_namesake else name, None


def _start_login(tx: Transaction, name: str, address: str) -> str:
    secret = secrets.token_urlsafe()
    tx.execute(logins.delete().where(logins.c.created_at < tx.now - LONGEST_LOGIN))
    tx.insert(logins, hash=sha256_of(secret), name=name, created_at=tx.now, seen_at=tx.now)
    audit.record(tx, audit.Action.LOGGED_IN, None, name, address=address)
    return secret


def logged_in(node: Node, secret: str, *, by_hand: bool = True) -> User | None:
    """Return whose login this is, unless it has ended, and keep it from going idle.

    A request that is not `by_hand` does that only for a photographer, whose page is left open.
    """
    named = logins.c.hash == sha256_of(secret)
    idle = timedelta(minutes=node.settings.web.idle_minutes)
    with node.database.read() as tx:
        fresh = (logins.c.seen_at > tx.now - idle, logins.c.created_at > tx.now - LONGEST_LOGIN)
        row = tx.row(_Login, select(users, logins.c.seen_at).join(logins).where(named, *fresh))
        is_activity = row and (by_hand or row.role == UserRole.PHOTOGRAPHER)
        worth_a_write = row and is_activity and tx.now - row.seen_at > idle / 30
    if worth_a_write:
        with node.database.write() as tx:
            tx.execute(logins.update().where(named).values(seen_at=tx.now))
    return User(row.name, UserRole(row.role)) if row else None


def log_out(node: Node, secret: str) -> None:
    with node.database.write() as tx:
        ending = logins.delete().where(logins.c.hash == sha256_of(secret))
        for name in tx.scalars(ending.returning(logins.c.name)):
            audit.record(tx, audit.Action.LOGGED_OUT, None, name)


def list_users(tx: Transaction) -> list[UserRow]:
    return tx.rows(UserRow, select(users).order_by(users.c.name))


def list_tokens(tx: Transaction) -> list[TokenRow]:
    return tx.rows(TokenRow, select(api_tokens).order_by(api_tokens.c.name))


def add_token(node: Node, name: str, actor: str) -> str:
    name, secret = _checked_name(name), f"laserscar_{secrets.token_urlsafe()}"
    with node.database.write() as tx:
        tx.lock_name("users")
        if tx.any(select(api_tokens).where(api_tokens.c.name == name)):
            raise InputError(f"there is a token {name} already")
        tx.insert(api_tokens, name=name, hash=sha256_of(secret), created_at=tx.now)
        audit.record(tx, audit.Action.TOKEN_CHANGED, None, actor, token=name, change="added")
    return secret


def revoke_token(node: Node, name: str, actor: str) -> None:
    name = _checked_name(name)
    with node.database.write() as tx:
        if not tx.execute(api_tokens.delete().where(api_tokens.c.name == name)).rowcount:
            raise InputError(f"there is no token {name}: see `laserscar tokens list`")
        audit.record(tx, audit.Action.TOKEN_CHANGED, None, actor, token=name, change="revoked")


def token_name(tx: Transaction, secret: str) -> str | None:
    name: str | None = tx.scalar(
        select(api_tokens.c.name).where(api_tokens.c.hash == sha256_of(secret))
    )
    return name


def _count_attempt(tx: Transaction, name: str, address: str) -> None:
    tx.lock_name("logins")
    tx.execute(login_attempts.delete().where(login_attempts.c.at <= tx.now - ATTEMPTS_COUNT_FOR))
    for which, limit in (
        (login_attempts.c.name_hash == sha256_of(name), ATTEMPTS_FOR_A_NAME),
        (login_attempts.c.address == address, ATTEMPTS_FROM_AN_ADDRESS),
    ):
        if tx.scalar(select(func.count()).where(which)) >= limit:
            raise TooManyAttemptsError("Too many attempts. Try again in 15 minutes.")
    tx.insert(login_attempts, name_hash=sha256_of(name), address=address, at=tx.now)


def _end_logins(tx: Transaction, name: str) -> str:
    name = name.lower() if name.startswith(VOUCHED) and name.isprintable() else _checked_name(name)
    if not tx.any(select(users).where(users.c.name == name)):
        raise InputError(f"there is no user {name}: see `laserscar users list`")
    tx.execute(logins.delete().where(logins.c.name == name))
    return name


def _checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
        raise InputError("a name can have up to 64 letters, digits and the characters . _ @ -")
    return name.lower()


def _hash_password(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise InputError(
            f"a password must have {SHORTEST_PASSWORD} to {LONGEST_PASSWORD} characters"
        )
    return _hasher.hash(password)


@cache
def _nobodys_hash() -> str:
    return _hasher.hash(secrets.token_urlsafe())
