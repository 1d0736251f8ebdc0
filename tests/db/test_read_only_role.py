import re
import uuid
from pathlib import Path

import pytest

from laserscar_pacs.errors import DatabaseError
from tests.support.site import Site

MANUAL = Path(__file__).parents[2] / "docs/analyst/query.md"


def test_the_manuals_role_reads_the_views_and_nothing_else(tmp_path, postgres, tiny_bundle):
    role = f"analyst_{uuid.uuid4().hex}"
    grants = re.search(r"```sql\n(CREATE ROLE.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    with Site(tmp_path, postgres.new_database(), tiny_bundle) as site:
        site.visit()
        site.sql(grants.replace("analyst", role))

        def as_analyst(statement):
            with site.database.write() as tx:
                tx.connection.exec_driver_sql(f"SET LOCAL ROLE {role}")
                return tx.connection.exec_driver_sql(statement).all()

        assert len(as_analyst("SELECT * FROM image_results")) == 2
        for statement in ("SELECT * FROM studies", "UPDATE study_results SET pathway = NULL"):
            with pytest.raises(DatabaseError, match="permission denied"):
                as_analyst(statement)
