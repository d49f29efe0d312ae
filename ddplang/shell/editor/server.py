"""A language server, which editors start and talk to over standard input and output."""

from __future__ import annotations

import asyncio

from lsprotocol import types as lsp
from pygls.lsp.server import LanguageServer
from pygls.workspace import TextDocument

import ddplang
from ddplang.api.model import examine
from ddplang.diagnostics import Diagnostic, ModelError, Source
from ddplang.shell.editor import hints
from ddplang.syntax.formatting import formatted

_TYPING_PAUSE_SECONDS = 0.15
_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "note": lsp.DiagnosticSeverity.Information,
}
_KINDS = {
    "name": lsp.CompletionItemKind.Variable,
    "keyword": lsp.CompletionItemKind.Keyword,
    "type": lsp.CompletionItemKind.TypeParameter,
    "distribution": lsp.CompletionItemKind.Class,
}

server = LanguageServer("ddplang", ddplang.__version__)


def _opened(uri: str) -> tuple[TextDocument, Source]:
    document = server.workspace.get_text_document(uri)
    return document, Source(document.path, document.source.replace("\ufeff", " "))


def _range(document: TextDocument, start: int, stop: int) -> lsp.Range:
    return lsp.Range(document.client_position_at_offset(start), document.client_position_at_offset(stop))


def _diagnostic(finding: Diagnostic, document: TextDocument, source: Source) -> lsp.Diagnostic:
    """A finding in an imported file, or in no one place, goes at the top."""
    span, message = finding.span, finding.message
    start, stop = (span.start, span.stop) if span and span.source == source else (0, 0)
    if span and span.source != source:
        message = f"{span.source.name}:{span.line}: {message}"
    advice = [f"{label}: {text}" for label, text in (("note", finding.note), ("help", finding.help)) if text]
    return lsp.Diagnostic(
        _range(document, start, stop),
        "\n".join([message, *advice]),
        severity=_SEVERITIES[finding.severity],
        code=finding.code,
        source="ddplang",
    )


@server.feature(lsp.TEXT_DOCUMENT_DID_OPEN)
@server.feature(lsp.TEXT_DOCUMENT_DID_CHANGE)
async def publish_findings(params: lsp.DidOpenTextDocumentParams | lsp.DidChangeTextDocumentParams) -> None:
    uri, version = params.text_document.uri, params.text_document.version
    await asyncio.sleep(_TYPING_PAUSE_SECONDS)
    document, source = _opened(uri) if uri in server.workspace.text_documents else (None, None)
    if document and source and document.version == version:
        found = [_diagnostic(finding, document, source) for finding in examine(source).findings]
        server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(uri, found, version))


@server.feature(lsp.TEXT_DOCUMENT_DID_CLOSE)
def withdraw_findings(params: lsp.DidCloseTextDocumentParams) -> None:
    server.text_document_publish_diagnostics(lsp.PublishDiagnosticsParams(params.text_document.uri, []))


@server.feature(lsp.TEXT_DOCUMENT_COMPLETION)
def complete(params: lsp.CompletionParams) -> list[lsp.CompletionItem]:
    document, source = _opened(params.text_document.uri)
    words = hints.completions(source.text, document.offset_at_position(params.position))
    return [
        lsp.CompletionItem(word, kind=_KINDS.get(kind, lsp.CompletionItemKind.Function), detail=kind)
        for word, kind in words.items()
    ]


@server.feature(lsp.TEXT_DOCUMENT_HOVER)
def hover(params: lsp.HoverParams) -> lsp.Hover | None:
    document, source = _opened(params.text_document.uri)
    said = hints.hover(source, document.offset_at_position(params.position))
    return lsp.Hover(lsp.MarkupContent(lsp.MarkupKind.Markdown, said)) if said else None


@server.feature(lsp.TEXT_DOCUMENT_FORMATTING)
def format_document(params: lsp.DocumentFormattingParams) -> list[lsp.TextEdit] | None:
    document, source = _opened(params.text_document.uri)
    try:
        return [lsp.TextEdit(_range(document, 0, len(source.text)), formatted(source))]
    except ModelError:  # which is already shown as a finding
        return None
