"""The text of an HTML page, a PDF or a plain file."""

import io
import logging

from agentflow_env.errors import ToolError

MAX_CHARS = 1_000_000
MAX_PDF_PAGES = 300


def extract_text(body: bytes, content_type: str = "", charset: str | None = None) -> str:
    if b"%PDF-" in body[:1_024]:
        return _pdf_text(body)[:MAX_CHARS]
    if content_type.startswith(("image", "audio", "video")) or b"\0\0" in body[:1_024]:
        raise ToolError("this is not a web page, a PDF or text")
    import trafilatura

    try:
        text = body.decode(charset or "utf-8")
    except (UnicodeError, LookupError):
        text = trafilatura.utils.decode_file(body) if charset is None else body.decode("latin-1")
    if "html" in content_type or text.lstrip()[:15].lower().startswith(("<!doctype html", "<html")):
        main = trafilatura.extract(text, include_comments=False, favor_recall=True, fast=True)
        text = main or trafilatura.html2txt(text)
    return text[:MAX_CHARS]


def _pdf_text(body: bytes) -> str:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)
    try:
        pages = pypdf.PdfReader(io.BytesIO(body)).pages[:MAX_PDF_PAGES]
        return "\n".join(page.extract_text() for page in pages)
    except Exception as error:  # A damaged file can fail anywhere in the reader.
        raise ToolError(f"the PDF cannot be read ({type(error).__name__})") from None
