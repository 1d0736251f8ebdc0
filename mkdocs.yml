# `make docs` builds the manual into site/. The hook gives each page its path in the repository.
site_name: laserscar-pacs
strict: true
use_directory_urls: false
hooks: [docs/tools/mkdocs_hook.py]
theme:
  name: readthedocs
  highlightjs: false  # it would come from a CDN
  navigation_depth: 2
extra_css: [docs/tools/style.css]
markdown_extensions: [pymdownx.superfences]
validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

nav:
  - Home: README.md
  - docs/quickstart.md
  - docs/glossary.md
  - For administrators:
      - docs/administrator/install.md
      - docs/administrator/connect.md
      - docs/administrator/go-live.md
      - docs/administrator/operate.md
      - docs/administrator/security.md
      - docs/administrator/backup.md
      - docs/administrator/patients.md
      - docs/administrator/route.md
      - docs/administrator/fetch.md
      - docs/administrator/folders.md
      - docs/administrator/hl7.md
      - docs/administrator/other-systems.md
  - For graders:
      - docs/grader/review.md
      - docs/grader/audit.md
      - docs/grader/retakes.md
  - For analysts:
      - docs/analyst/query.md
      - docs/analyst/accuracy.md
      - docs/analyst/site-reports.md
  - For engineers:
      - docs/engineer/retrain.md
      - docs/engineer/change-model.md
      - docs/engineer/gpu.md
  - Explanation:
      - docs/explanation/intended-purpose.md
      - docs/explanation/triage.md
      - docs/explanation/scoring.md
      - Model card: models/MODEL_CARD.md
      - docs/explanation/paper.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/settings.md
      - docs/reference/problems.md
      - docs/reference/rules.md
      - docs/reference/images.md
      - docs/reference/sheets.md
      - docs/reference/views.md
      - docs/reference/python-api.md
      - docs/reference/web-api.md
      - docs/reference/report.md
      - docs/reference/hl7.md
      - docs/reference/conformance.md
      - docs/reference/training.md
      - docs/reference/performance.md
      - docs/reference/hazards.md
      - CHANGELOG.md
  - For developers:
      - CONTRIBUTING.md
      - docs/architecture.md
