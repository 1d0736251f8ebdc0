"""A random share of confident results is offered for review, to measure what nobody would check."""

import hashlib
from dataclasses import dataclass
from datetime import date

from sqlalchemy import select

from laserscar_pacs.db import site
from laserscar_pacs.db.database import Transaction
from laserscar_pacs.db.tables import standing_eyes, studies
from laserscar_pacs.jobs.node import Node
from laserscar_pacs.jobs.pipeline.study_triage import Judgement
from laserscar_pacs.rules.reviewing import Decider
from laserscar_pacs.rules.triage import EyeVerdict
from laserscar_pacs.support.accuracy import Rate, rate


@dataclass(frozen=True)
class Sample:
    """Of the sampled eyes that a person could judge."""

    absent_overturned: Rate
    present_overturned: Rate


def sampling_columns(node: Node, tx: Transaction, judgement: Judgement) -> dict[str, bool]:
    """Return whether a study is in the random sample, and still awaits its review.

    The lot is drawn once, at the first report, and depends on nothing that the study shows.
    """
    study = judgement.study
    sampled = study.sampled
    if judgement.eyes and not study.revision:
        lot = hashlib.sha256(f"{site.device_uid(tx)} {study.study_instance_uid}".encode()).digest()
        sampled = int.from_bytes(lot[:6]) / 2**48 < node.settings.triage.sample_share
    unseen = any(eye.decided_by is Decider.MODEL for eye in judgement.eyes)
    has_pixels = any(not image.receipt.deleted_at for image in judgement.images)
    return {"sampled": sampled, "sample_open": sampled and unseen and has_pixels}


def read_sample(tx: Transaction, since: date, until: date) -> Sample:
    eye = standing_eyes.c
    rows = tx.tuples(
        select(studies.c.id, eye.verdict, eye.model_verdict)
        .join(standing_eyes)
        .where(studies.c.sampled, studies.c.photographed_on.between(since, until))
        .where(eye.decided_by == Decider.PERSON, eye.verdict != EyeVerdict.UNDETERMINED)
    )
    absent, present = (
        rate([(study, by_person != said) for study, by_person, model in rows if model == said])
        for said in (EyeVerdict.ABSENT, EyeVerdict.PRESENT)
    )
    return Sample(absent, present)
