import pytest
import standardwebhooks

from laserscar_pacs.destinations.sender import sender_for
from laserscar_pacs.errors import SettingsError
from laserscar_pacs.jobs.operations import accounts
from tests.support.site import SCARRED
from tests.support.systems import SECRET, Webhook
from tests.support.web import Visitor, served


@pytest.fixture
def hook(site, tmp_path):
    with Webhook(tmp_path) as hook:
        site.send_to(hook)
        yield hook


def test_it_is_the_apis_study_signed_and_the_same_on_a_retry(site, hook):
    hook.status = 503
    header = site.visit(left=SCARRED)
    hook.status = None
    site.settle()
    first, second = (standardwebhooks.Webhook(SECRET).verify(b, h) for h, b in hook.received)
    assert first == second and len({headers["webhook-id"] for headers, _ in hook.received}) == 1
    token = {"Authorization": f"Bearer {accounts.add_token(site.node, 'router', 'test')}"}
    with served(site) as address, Visitor(address, headers=token) as router:
        offered = router.get(f"/api/studies/{header.study_instance_uid}").json()
    assert first | {"delivery": "delivered", "first_pathway_sent": "stability_check"} == offered
    assert (first["pathway"], first["routable"]) == ("stability_check", True)

    site.do("studies", "withdraw", header.study_instance_uid)
    withdrawn = standardwebhooks.Webhook(SECRET).verify(*hook.received[-1][::-1])
    assert (withdrawn["state"], withdrawn["routable"], withdrawn["revision"]) == (
        "withdrawn",
        False,
        2,
    )


def test_the_check_posts_nothing_and_names_a_weak_secret(tmp_path):
    with Webhook(tmp_path) as hook:
        sender = sender_for(hook.destination(), "NODE")
        assert (sender.check(), hook.received) == ("accepts a connection", [])
        hook.destination().secret_file.write_text("password")
        with pytest.raises(SettingsError, match="whsec_"):
            sender.check()
