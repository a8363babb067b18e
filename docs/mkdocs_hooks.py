"""What MkDocs needs to show the pages as GitHub does."""

from __future__ import annotations

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Lay the site out as the repository is, so that links to and from its READMEs hold."""
    root = Path(config.config_file_path).parent
    docs = Path(config.docs_dir)
    paths = [root / "README.md", *root.glob("[!.]*/README.md"), *docs.glob("*.md")]
    paths += docs.glob("*.png")
    of_theme = [file for file in files if file.src_dir != config.docs_dir]
    own = [
        File(str(path.relative_to(root)), str(root), config.site_dir, config.use_directory_urls)
        for path in paths
    ]
    return Files([*of_theme, *own])


def on_page_content(html: str, **_: object) -> str:
    """A bar in a table is escaped even in code, where Python-Markdown would show the escape."""
    return html.replace("\\|", "|")
