"""Encrypt text so that it can travel in an address, which browsers and proxies keep."""

from base64 import urlsafe_b64encode

from cryptography.fernet import Fernet, InvalidToken

from laserscar_pacs.db import site
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.operations.accounts import LONGEST_LOGIN


def seal(node: Node, purpose: str, text: str) -> str:
    """Return a token that any of the site's web processes can open, for the same purpose."""
    return _cipher(node, purpose).encrypt(text.encode(errors="replace")).decode()


def unseal(node: Node, purpose: str, token: str) -> str | None:
    """Return the text, or None for a token that is not ours or is older than a login can be."""
    lifetime = int(LONGEST_LOGIN.total_seconds())
    try:
        return _cipher(node, purpose).decrypt(token.encode(), lifetime).decode()
    except InvalidToken:
        return None


def _cipher(node: Node, purpose: str) -> Fernet:
    with node.database.read() as tx:
        return Fernet(urlsafe_b64encode(site.key_for(tx, f"sealed {purpose}")))
