"""The `studies` commands."""

from typing import Annotated

import typer

from laserscar_pacs.cli import options
from laserscar_pacs.cli.commands.corrections import say_recorded
from laserscar_pacs.cli.context import actor, node_of
from laserscar_pacs.cli.groups import command_group
from laserscar_pacs.db.states import ReviewReason
from laserscar_pacs.errors import InputError
from laserscar_pacs.rules.triage import EyeVerdict, Side

studies = command_group(
    "Review an eye, correct the side of an image, and move or withdraw a study."
)

SideArgument = Annotated[
    Side,
    typer.Argument(
        parser=options.parse_side,
        metavar="R|L|U",
        help="The right eye (R), the left eye (L), or unknown (U).",
    ),
]


@studies.command()
def review(
    context: typer.Context,
    study: options.StudyArgument,
    side: SideArgument,
    verdict: Annotated[
        EyeVerdict,
        typer.Argument(
            case_sensitive=False,
            help="present if you see laser scars, absent if you see none, and undetermined if you "
            "cannot judge.",
        ),
    ],
    image: Annotated[
        str | None,
        typer.Option(
            metavar="UID", help="Give your verdict only on the image with this SOP Instance UID."
        ),
    ] = None,
    reason: Annotated[
        ReviewReason | None,
        typer.Option(
            case_sensitive=False,
            help="Why you cannot judge the eye. Use it with the verdict undetermined.",
        ),
    ] = None,
    why: Annotated[
        str,
        typer.Option(
            metavar="TEXT",
            help="Your reason, if you contradict an earlier review. It can have 500 characters. "
            "The study's history shows it, and it is never sent.",
        ),
    ] = "",
    overrule: Annotated[
        bool,
        typer.Option(
            "--overrule",
            help="Replace the decision that a third person made in a disagreement. You must not "
            "have taken part in that disagreement.",
        ),
    ] = False,
) -> None:
    """Record your verdict on an eye. It replaces the model's verdict.

    If your verdict contradicts another person's, the eye is undetermined until a third person
    decides. The node records your system user name as the grader.
    """
    from laserscar_pacs.jobs.corrections.review import ReasonNeededError, review
    from laserscar_pacs.rules.reviewing import ReviewRole

    with node_of(context) as node:
        try:
            role = review(
                node,
                study,
                side,
                verdict,
                actor(),
                image=image,
                reason=reason,
                why=why,
                overrule=overrule,
            )
        except ReasonNeededError as error:
            raise InputError(f"give your reason with --why: {error}") from None
    if role is ReviewRole.DISPUTES:
        print("The eye is undetermined until a third person decides.")
    elif role is ReviewRole.NOTED:
        print("The eye's verdict does not change, because another person's answer still applies.")
    print("Recorded. The running node revises any report that changes.")


@studies.command()
def move(
    context: typer.Context,
    study: options.StudyArgument,
    patient: options.PatientId,
    issuer: options.Issuer = None,
    birth_date: options.BirthDate = None,
    name: options.NewName = "",
) -> None:
    """Move a study to another patient."""
    from laserscar_pacs.jobs.corrections import correct
    from laserscar_pacs.jobs.corrections.patients import PatientReference

    with node_of(context) as node:
        say_recorded(
            correct.move(node, study, PatientReference(patient, issuer, birth_date), name, actor())
        )


@studies.command()
def withdraw(context: typer.Context, study: options.StudyArgument) -> None:
    """Withdraw a study from triage and from its patient's history.

    If the study has a report, the node sends a revision that withdraws it.
    """
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node:
        say_recorded(correct.withdraw(node, study, actor()))


@studies.command()
def set_side(
    context: typer.Context,
    image: Annotated[
        str,
        typer.Argument(
            metavar="SOP_INSTANCE_UID",
            help="The image. `laserscar results --level image` shows its UID.",
        ),
    ],
    side: SideArgument,
) -> None:
    """Set which eye an image shows."""
    from laserscar_pacs.jobs.corrections import correct

    with node_of(context) as node:
        say_recorded(correct.set_side(node, image, side, actor()))


@studies.command()
def recalled(context: typer.Context, study: options.StudyArgument) -> None:
    """Confirm that a destination was told to ignore what it wrongly received.

    This ends the study's `misrouted` problem in `laserscar status`.
    """
    from laserscar_pacs.jobs.delivery.forward import acknowledge_misrouting

    with node_of(context) as node:
        print(f"Photographs marked as recalled: {acknowledge_misrouting(node, study, actor())}")
