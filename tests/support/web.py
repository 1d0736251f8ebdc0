"""The real web server over a test's site, and a client that fills in its forms."""

import re
from contextlib import closing, contextmanager

import httpx

from laserscar_pacs.db.states import UserRole
from laserscar_pacs.jobs.operations import accounts
from laserscar_pacs.web.server import serving
from tests.support.peers import PATIENCE, free_port

PASSWORD = "correct horse battery"


@contextmanager
def served(site, **settings):
    """Gives the address. Each role has a user of that name."""
    site.restart(web={"port": free_port()} | settings)
    for role in UserRole:
        accounts.add_user(site.node, role, role, PASSWORD, "test")
    with closing(site.database), serving(site.node):  # it outlives a restart of the site
        yield f"{'https' if site.settings.web.tls else 'http'}://127.0.0.1:{site.settings.web.port}"


class Visitor(httpx.Client):
    def __init__(self, address, **options):
        options = {"verify": False} | options  # loading the system's authorities is slow
        super().__init__(base_url=address, trust_env=False, timeout=PATIENCE, **options)

    def log_in(self, name, password=PASSWORD, **fields):
        return self.submit("/login", self.get("/login"), name=name, password=password, **fields)

    def submit(self, path, page, **fields):
        """With the hidden fields of `page`."""
        hidden = {}
        for name, value in re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', page.text):
            hidden.setdefault(name, []).append(value)
        hidden.pop("image", None)
        return self.post(path, data=hidden | fields)
