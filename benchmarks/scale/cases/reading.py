"""The commands that only read."""

from benchmarks.scale.cases.case import commands, program

program("--help")
program("results --patient {patient}")
program("status")
program("doctor", "3")
program("stats", "1.5")
program("trial", "5 for 20,000 eyes")
program("report go-live --output {file}.html", "5 for 20,000 eyes")
program("report monthly --month {month} --output {file}.html", "5 for 20,000 eyes")
commands(
    "results --patient {patient} --level image",
    "results --accession {accession} --level eye",
    "results --study {uid} --history",
    "results --since {day} --until {day}",
    "results --camera '{new_camera}' --format csv",
    "results --awaits-review --format csv",
    "audit --patient {patient}",
    "audit --study {uid}",
    "audit --since {day} --until {day} --format csv",
    "audit --user amal --action reviewed --format csv",
    "status",
    "stats",
    "sample show",
    "models list",
    "rescore --dry-run",
    "rescore --list",
    "rescore --rules --dry-run --patient {patient}",
    "resolve {uid}",
    "patients pairs",
    "patients merges",
    "corrections list",
    "messages list",
    "grades list",
    "test-set list",
    "report list",
    "report save {number} --output {file}.html",
    "users list",
    "tokens list",
    "score {photo}",
)
commands("health", codes=(1,))
commands("init {file}", "db upgrade", "resend --study {live_uid}", repeats=False)
