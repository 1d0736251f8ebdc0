"""Carry a form through the login page, and send it again for the same user only."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

from laserscar_pacs.jobs.node import Node
from laserscar_pacs.web import outcomes
from laserscar_pacs.web.access import Photographer, TheNode
from laserscar_pacs.web.facts import digest_of
from laserscar_pacs.web.outcomes import FormOutcome
from laserscar_pacs.web.render import render
from laserscar_pacs.web.sealed import seal, unseal

router = APIRouter(prefix="/resume")

LONGEST_TOKEN = 2000  # characters, since a proxy takes only so long an address
_PURPOSE = "kept form"


class SentForm(BaseModel):
    """A form as it arrived, with where its sender goes afterwards."""

    user: str  # whose page it came from; empty if that is not known
    address: str
    once: str
    version: str
    fields: dict[str, str]
    page: str
    failure: str

    @property
    def key(self) -> str:
        """What is the same only for the same values from the same showing of a page."""
        return digest_of(repr((self.address, self.once, self.version, sorted(self.fields.items()))))


def keep(request: Request, node: Node, form: SentForm) -> str:
    """Return where to go after the login: to send the form again, or else to its page.

    The person is told that the form was dropped, unless they get as far as sending it again.
    """
    dropped = f"{form.failure}, because the login had ended."
    outcomes.leave(request, FormOutcome(dropped, worked=False))
    token = seal(node, _PURPOSE, form.model_dump_json())
    return f"{router.prefix}/{token}" if form.user and len(token) <= LONGEST_TOKEN else form.page


@router.get("/{token}")
def resume(request: Request, node: TheNode, user: Photographer, token: str) -> Response:
    if not (opened := unseal(node, _PURPOSE, token)):
        text = (
            "The form that you sent was not saved, because you logged in too late. Please fill it "
            "in again."
        )
        outcomes.leave(request, FormOutcome(text, worked=False))
        return RedirectResponse("/", 303)
    kept = SentForm.model_validate_json(opened)
    if kept.user != user.name:
        text = f"{kept.failure}, because {kept.user} sent it, and {user.name} is now logged in."
        outcomes.leave(request, FormOutcome(text, worked=False))
        return RedirectResponse(kept.page, 303)
    return render(request, "resume.html", kept=kept)
