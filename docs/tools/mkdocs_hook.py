"""Lay the site out like the repository, so that every link works in both."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
PUBLISHED = [
    "*.md",
    "LICENSE",
    "docs/**/*.md",
    "docs/**/*.jpg",
    "docs/**/*.png",
    "docs/**/*.svg",
    "docs/tools/*.css",
    "deploy/**/*",
    "models/MODEL_CARD.md",
    "tests/manual/hazards.toml",
    "training/laserscar_training/recipe.py",
]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    of_theme = [each for each in files if each.src_dir != config.docs_dir]
    paths = sorted(path for pattern in PUBLISHED for path in ROOT.glob(pattern) if path.is_file())
    ours = [File(str(path.relative_to(ROOT)), str(ROOT), config.site_dir, False) for path in paths]
    return Files([*ours, *of_theme])
