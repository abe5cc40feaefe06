"""MkDocs hooks that let the same Markdown links work on a git host and in the site.

Links are written relative to the repository. The site gets the top-level pages, and a generated page for each source
file or directory outside docs/ that a link names.
"""

import os
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

REPOSITORY = Path(__file__).resolve().parents[1]
DOCS_DIRECTORY = REPOSITORY / "docs"
TOP_LEVEL_PAGE_URIS = {
    REPOSITORY / "README.md": "index.md",
    REPOSITORY / "CONTRIBUTING.md": "CONTRIBUTING.md",
    REPOSITORY / "CHANGELOG.md": "CHANGELOG.md",
}
RELATIVE_LINK_PATTERN = re.compile(r"(?<=\]\()[^)#:\s]+(?=[)#])")  # the path in `[text](path#anchor)`
CODE_FENCE = "`" * 8  # longer than any fence inside a listed file


def get_site_uri(path: Path) -> str:
    """Return the path, relative to the site's root, of the page or image for a repository path."""
    if path in TOP_LEVEL_PAGE_URIS:
        return TOP_LEVEL_PAGE_URIS[path]
    if path.is_relative_to(DOCS_DIRECTORY):
        return path.relative_to(DOCS_DIRECTORY).as_posix()
    visible_parts = [part.lstrip(".") for part in path.relative_to(REPOSITORY).parts]  # MkDocs skips dotfiles
    return f"source/{'/'.join(visible_parts)}.md"


def make_relative_link(target: Path, page_uri: str) -> str:
    return Path(os.path.relpath(get_site_uri(target), Path(page_uri).parent)).as_posix()


def list_visible_children(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if not path.name.startswith((".", "__")))


def find_linked_sources() -> set[Path]:
    """Return the existing paths outside the manual that it links to, and the files in such directories."""
    sources = set()
    for page_path in [*TOP_LEVEL_PAGE_URIS, *DOCS_DIRECTORY.glob("*.md")]:
        for link in RELATIVE_LINK_PATTERN.findall(page_path.read_text(encoding="utf-8")):
            target = (page_path.parent / link).resolve()
            if target.exists() and get_site_uri(target).startswith("source/"):
                sources.add(target)
    for directory in [path for path in sources if path.is_dir()]:
        sources.update(path for path in list_visible_children(directory) if path.is_file())
    return sources


def make_source_page(path: Path) -> str:
    """Return Markdown with a file's text, or with links to a directory's files."""
    if path.is_dir():
        file_paths = [child for child in list_visible_children(path) if child.is_file()]
        lines = [f"- [`{child.name}`]({make_relative_link(child, get_site_uri(path))})" for child in file_paths]
    else:
        lines = [CODE_FENCE + path.suffix.lstrip("."), path.read_text(encoding="utf-8").rstrip(), CODE_FENCE]
    return "\n".join([f"# {path.relative_to(REPOSITORY).as_posix()}", "", *lines])


def on_files(files: Files, config: MkDocsConfig) -> Files:
    for path, uri in TOP_LEVEL_PAGE_URIS.items():
        files.append(File.generated(config, uri, abs_src_path=str(path)))
    for path in sorted(find_linked_sources()):
        files.append(File.generated(config, get_site_uri(path), content=make_source_page(path)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    """Point each link to an existing path at that path's page. MkDocs reports the other links as broken."""
    if page.file.abs_src_path is None:  # a generated source page, whose links are final
        return markdown
    page_directory = Path(page.file.abs_src_path).parent

    def rewrite_link(match: re.Match[str]) -> str:
        target = (page_directory / match[0]).resolve()
        return make_relative_link(target, page.file.src_uri) if target.exists() else match[0]

    return RELATIVE_LINK_PATTERN.sub(rewrite_link, markdown)
