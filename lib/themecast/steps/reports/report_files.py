"""Where the report's pages lie, and which of them stay."""

from datetime import date
from pathlib import Path

from themecast.errors import ThemecastError
from themecast.steps.out_file import check_out
from themecast.workspace import Workspace

_DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_DRAFT = "_" + "[0-9a-f]" * 32
_OF_A_CUSTOMER = "-customer"


def folder_of(workspace: Workspace) -> Path | None:
    """None where the workspace has no local folder, and the settings name none."""
    if named := workspace.conf.report.folder:
        return Path(named)
    return workspace.folder / "reports" if workspace.folder else None


def report_path(
    workspace: Workspace, as_of: date, out: str | Path | None, *, names_a_customer: bool
) -> Path:
    """A page about a customer never replaces the night's own."""
    return page_path(workspace, f"report-{as_of}{_OF_A_CUSTOMER * names_a_customer}", out)


def page_path(workspace: Workspace, name: str, out: str | Path | None) -> Path:
    """A file that can be written: `out`, or else the page of this name in the reports' folder."""
    if out is None:
        if not (folder := folder_of(workspace)):
            raise ThemecastError(
                "The workspace has no local folder. Set `report.folder`, or give --out."
            )
        out = folder / f"{name}.html"
    check_out(out)
    if Path(out).exists() and Path(out).suffix.lower() not in (".html", ".htm"):
        raise ThemecastError(f"{out} exists and is no HTML file. Choose another --out.")
    if Path(out).name.lower().endswith((".csv", ".tsv", ".gz", ".parquet")):
        raise ThemecastError(f"--out is {out}, but this is an HTML page. End it in .html.")
    return Path(out).absolute()


def prune(workspace: Workspace, kind: str = "report") -> None:
    """Remove all but the last written pages of a kind, and what a killed report left."""
    if folder := folder_of(workspace):
        pages = [*folder.glob(f"{kind}-{_DAY}.html"), *_customer_pages(folder, kind)]
        pages.sort(key=lambda page: page.stat().st_mtime_ns)
        _remove(folder, pages[: -workspace.conf.report.keep])


def remove_customer_pages(workspace: Workspace) -> None:
    """Remove the pages that show a real customer, whoever that is."""
    if folder := folder_of(workspace):
        _remove(folder, _customer_pages(folder))


def _customer_pages(folder: Path, kind: str = "report") -> list[Path]:
    return list(folder.glob(f"{kind}-{_DAY}{_OF_A_CUSTOMER}.html"))


def _remove(folder: Path, pages: list[Path]) -> None:
    for page in (*pages, *folder.glob(_DRAFT)):
        page.unlink(missing_ok=True)
