"""The rows that a node would have stored for a programme's visits."""

import json
from collections import defaultdict
from datetime import timedelta
from itertools import count

from benchmarks.scale.programme import DAYS
from laserscar_pacs.db.stored_patients import dump_header, dump_patient
from laserscar_pacs.rules.names import name_key

FILES_A_FOLDER = 1000
SHADOWED_IMAGES = 2000  # the newest have a second model's scores too
VISITS_A_BATCH = 2000
REVIEWED_AFTER = timedelta(hours=4)
_PHOTOGRAPH, _REPORT = "1.2.840.10008.5.1.4.1.1.77.1.5.1", "1.2.840.10008.5.1.4.1.1.88.33"
_NAMING = ("patient_id", "issuer", "patient_name", "birth_date", "sex", "accession_number")


def stored_name(number):
    return f"images/{number // FILES_A_FOLDER:04}/{number % FILES_A_FOLDER:03}.dcm"


def _stamp(moment):
    return moment.isoformat(" ", "microseconds")[:26]


class Rows:
    """Makes plain values, which the database's driver takes as they are."""

    def __init__(self, programme, shadow, file_sha256):
        self._programme, self._shadow, self._sha256 = programme, shadow.hash, file_sha256
        self._model, self._gate = programme.model.hash, programme.model.manifest.gate.hash
        self._object_ids, self._report_ids = count(1), count(1)
        self._batch = defaultdict(list)

    def batches(self):
        """Yield lists of rows, by the name of their table and of their columns."""
        today = self._programme.today
        for month in range(DAYS // 30 + 1):
            at = min(today - timedelta(DAYS - 30 * month - 31), today)
            self._add("grade_imports", id=month + 1, actor="analyst", imported_at=_stamp(at))
        for visit in self._programme.visits():
            self._add_visit(visit)
            if visit.id % VISITS_A_BATCH == 0:
                yield self._batch
                self._batch.clear()
        yield self._batch

    def _add(self, table, **values):
        self._batch[table, *values].append(tuple(values.values()))

    def _audit(self, at, actor, action, study_id, **details):
        said = json.dumps(details)
        self._add(
            "audit_events", at=at, actor=actor, action=action, study_id=study_id, details=said
        )

    def _add_visit(self, visit):
        header, last = dump_header(visit.header), visit.revisions[-1]
        arrived, reported, reviewed = (
            _stamp(visit.at + wait)
            for wait in (timedelta(), timedelta(0, visit.seconds), REVIEWED_AFTER)
        )
        self._add_study(visit, header, arrived, reviewed if visit.reviews else reported)
        for photograph, findings in zip(visit.photographs, last.findings, strict=True):
            object_id = self._add_receipt(visit, header, arrived, photograph)
            self._add_scores(visit, object_id, arrived, photograph, *findings)
        for eye in last.eyes:
            self._add(
                "standing_eyes",
                study_id=visit.id,
                laterality=eye.side,
                verdict=eye.verdict,
                reason=eye.reason,
                model_verdict=eye.model_verdict,
                decided_by=eye.decided_by,
                awaits_review=eye.awaits_review,
            )
        self._add_report(visit, 1, reported)
        if visit.reviews:
            self._add_reviews(visit, reviewed)
            self._add_report(visit, 2, reviewed)
        if visit.is_sampled:
            self._add_masked_audit(visit, reported, reviewed)
        for side, grade in visit.grades.items():
            month = visit.day // 30 + 1
            self._add("grades", study_id=visit.id, laterality=side, import_id=month, grade=grade)

    def _add_study(self, visit, stored, arrived, reported):
        header, day, sends = visit.header, arrived[:10], visit.origin == "live"
        self._add(
            "studies",
            id=visit.id,
            study_instance_uid=header.study_instance_uid,
            header=stored,
            patient_id=header.patient_id,
            patient_key=header.patient_id,
            issuer="",
            accession_number=header.accession_number,
            accession_key=header.accession_number.casefold(),
            study_date=day,
            photographed_on=day,
            study_time=header.study_time,
            origin=visit.origin,
            sends=sends,
            model_hash=self._model,
            version=2 * len(visit.photographs),
            state="reported",
            state_since=reported,
            first_received_at=arrived,
            last_received_at=arrived,
            pathway=visit.revisions[-1].pathway,
            revision=len(visit.revisions),
            reported_at=reported,
            delivery="delivered" if sends else "not_sent",
            first_pathway_sent=visit.revisions[0].pathway if sends else None,
            turnaround_seconds=visit.seconds,
            awaits_review=any(eye.awaits_review for eye in visit.revisions[-1].eyes),
            only_rescored=False,
            sampled=visit.is_sampled,
            change_number=visit.id,
            forwards_to="[]",
            age=visit.at.year - int(header.birth_date[:4]),
            sex=header.sex,
        )
        self._add(
            "patient_entries",
            key=header.patient_id,
            born=header.birth_date,
            name_key=name_key(header.patient_name),
            patient=dump_patient(header.patient),
            study_id=visit.id,
            day=day,
            is_placeholder=False,
        )

    def _add_receipt(self, visit, stored, at, photograph):
        object_id, (maker, model, serial) = next(self._object_ids), visit.camera
        patient_id, caller = visit.header.patient_id, f"CAM{serial}"
        self._add(
            "objects",
            id=object_id,
            study_id=visit.id,
            sop_class_uid=_PHOTOGRAPH,
            sop_instance_uid=photograph.uid,
            series_instance_uid=f"{visit.header.study_instance_uid}.1",
            transfer_syntax_uid="1.2.840.10008.1.2.4.50",
            size=1_700_000,
            sha256=self._sha256,
            path=stored_name(photograph.number),
            created_at=at,
        )
        self._add(
            "receipts",
            object_id=object_id,
            state="current",
            corrects=False,
            dataset_sha256=photograph.pixels_sha256[::-1],
            pixels_sha256=photograph.pixels_sha256,
            header=stored,
            sent_patient_id=patient_id,
            patient_id=patient_id,
            issuer="",
            laterality=photograph.side,
            may_be_document=False,
            calling_ae=caller,
            camera=" ".join(visit.camera),
            camera_maker=maker,
            camera_model=model,
            camera_serial_number=serial,
            station="",
            photographer=f"Screener {serial}",
        )
        about = {"object": object_id, "sop_instance_uid": photograph.uid, "calling_ae": caller}
        self._audit(at, "node", "object_received", visit.id, **about)
        return object_id

    def _add_scores(self, visit, object_id, at, photograph, by_model, by_person):
        defect, field, finding = photograph.defect, by_model.coverage.field, by_person or by_model
        scores = {self._model: photograph.probability}
        if photograph.number >= self._programme.images - SHADOWED_IMAGES:
            scores[self._shadow] = min(1, photograph.probability * (0.8 + object_id % 41 / 100))
        for model_hash, probability in scores.items():
            self._add(
                "scores",
                study_id=visit.id,
                object_id=object_id,
                frame=1,
                model_hash=model_hash,
                backend="onnxruntime",
                probability=probability,
                member_probabilities=f"[{probability:.5f}]",
                defect_kind=defect and defect.kind,
                defect_reason=defect and defect.reason,
                defect_cause=defect and defect.cause,
                scored_at=at,
                crop_fingerprint=photograph.pixels_sha256[:16],
                field_box="[0.1, 0.0, 0.9, 1.0]",
                gate_hash=self._gate,
                sketch=photograph.sketch,
                field=field,
                disc=f"[0.{object_id % 997}, 0.5]",
                macula="[0.5, 0.5]",
            )
        self._add(
            "standing_images",
            object_id=object_id,
            frame=1,
            study_id=visit.id,
            laterality=photograph.side,
            probability=photograph.probability,
            verdict=finding.verdict,
            reason=finding.reason,
            model_hash=self._model,
            model_verdict=by_model.verdict,
            decided_by="person" if by_person else "model",
            scored_at=at,
            gate_hash=self._gate,
            refusal=by_model.refusal,
            members=1,
            field=field,
            shows_macula=True,
            camera=" ".join(visit.camera),
        )

    def _add_report(self, visit, number, at):
        header, revision = visit.header, visit.revisions[number - 1]
        report_id, object_id = next(self._report_ids), next(self._object_ids)
        uid = f"{header.study_instance_uid}.2.{number}"
        said = {
            "header": {name: getattr(header, name) for name in _NAMING},
            "eyes": {eye.side: eye.verdict for eye in revision.eyes},
            "images": [
                {
                    "sop_class_uid": _PHOTOGRAPH,
                    "sop_instance_uid": photograph.uid,
                    "series_instance_uid": f"{header.study_instance_uid}.1",
                    "frame": None,
                    "laterality": photograph.side,
                    "verdict": (by_person or by_model).verdict,
                }
                for photograph, (by_model, by_person) in zip(
                    visit.photographs, revision.findings, strict=True
                )
            ],
        }
        self._add(
            "reports",
            id=report_id,
            study_id=visit.id,
            revision=number,
            pathway=revision.pathway,
            summary=revision.summary,
            findings=json.dumps(said),
            model_hash=self._model,
            created_at=at,
        )
        self._add(
            "objects",
            id=object_id,
            study_id=visit.id,
            report_id=report_id,
            sop_class_uid=_REPORT,
            sop_instance_uid=uid,
            series_instance_uid=f"{uid}.1",
            transfer_syntax_uid="1.2.840.10008.1.2.1",
            size=4,
            sha256=self._sha256,
            created_at=at,
            content=b"DICM",  # a report's real 20 kB would only fill the disk
        )
        self._audit(at, "node", "report_created", visit.id, revision=number, sop_instance_uid=uid)
        if visit.origin == "live":
            self._add(
                "outbox",
                study_id=visit.id,
                report_id=report_id,
                object_id=object_id,
                destination="pacs",
                state="delivered",
                queued_at=at,
                due_at=at,
                attempts=0,
                delivered_at=at,
            )
            self._audit(at, "node", "delivered", visit.id, destination="pacs", report=uid)

    def _add_reviews(self, visit, at):
        listed = list(range(max(1, visit.id - 50), visit.id + 1))
        self._audit(at, visit.grader, "listed", None, studies=listed)
        self._audit(at, visit.grader, "viewed", visit.id, visits=[])
        for side, verdict in visit.reviews.items():
            keys = [
                f"{p.uid}/1/{p.pixels_sha256[:16]}" for p in visit.photographs if p.side == side
            ]
            self._add(
                "reviews",
                study_id=visit.id,
                reviewer=visit.grader,
                reviewed_at=at,
                laterality=side,
                verdict=verdict,
                of_whole_eye=True,
                images=json.dumps(keys),
            )
            self._audit(at, visit.grader, "reviewed", visit.id)

    def _add_masked_audit(self, visit, drawn_at, read_at):
        for eye in visit.revisions[0].eyes:
            token = self._programme.chance.randbytes(16).hex()
            self._add(
                "drawn_eyes",
                study_id=visit.id,
                laterality=eye.side,
                token=token,
                drawn_at=drawn_at,
                verdict=eye.verdict,
                decided_by=eye.decided_by,
                model_hash=self._model,
            )
            if visit.day < DAYS - 20:
                self._add(
                    "masked_readings",
                    study_id=visit.id,
                    laterality=eye.side,
                    reader=visit.grader,
                    read_at=read_at,
                    verdict=visit.truth[eye.side],
                )
