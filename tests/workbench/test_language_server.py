"""The language server, through a real client over standard input and output."""

import asyncio
import sys

from lsprotocol import types as lsp
from pygls.lsp.client import LanguageClient

from ddplang import highlight
from ddplang.diagnostics import Source
from ddplang.shell.editor import hints

MODEL = """data y: real from "😀"; sigma ~ Gama(1, 1)
mixture G {
locations { mu ~ Normal(0, 1) }
  masses dirichlet(1)
}
kernel y ~ Normal(mu, sigma)
""".replace("\n", "\r\n")


async def session(folder):
    client, published = LanguageClient("test", "1"), asyncio.Queue()
    uri = (folder / "m.ddp").as_uri()
    document = lsp.TextDocumentIdentifier(uri)

    @client.feature(lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
    def receive(params):
        published.put_nowait(list(params.diagnostics))

    async def typed(version, where, text):
        change = lsp.TextDocumentContentChangePartial(where, text)
        client.text_document_did_change(
            lsp.DidChangeTextDocumentParams(lsp.VersionedTextDocumentIdentifier(version, uri), [change])
        )
        return await published.get()

    async def hover(*place):
        return (await client.text_document_hover_async(lsp.HoverParams(document, lsp.Position(*place)))).contents.value

    await client.start_io(sys.executable, "-m", "ddplang", "lsp")
    await client.initialize_async(lsp.InitializeParams(lsp.ClientCapabilities()))
    client.text_document_did_open(lsp.DidOpenTextDocumentParams(lsp.TextDocumentItem(uri, "ddp", 1, MODEL)))
    [finding] = await published.get()
    assert (finding.code, "did you mean `Gamma`" in finding.message) == ("unknown-name", True)
    assert finding.range == lsp.Range(lsp.Position(0, 32), lsp.Position(0, 36))  # the emoji counts twice

    items = await client.text_document_completion_async(lsp.CompletionParams(document, finding.range.end))
    assert {"Gamma", "sigma", "kernel", "dirichlet"} <= (labels := {item.label for item in items})
    assert "Gama" not in labels

    assert await typed(2, finding.range, "Gamma") == []
    assert "Gamma(shape, rate)" in await hover(0, 34)
    assert "mu (each component of G)" in await hover(5, 19)
    assert "V ~ Beta(1, M)" in await hover(3, 12)

    options = lsp.FormattingOptions(2, True)
    [edit] = await client.text_document_formatting_async(lsp.DocumentFormattingParams(document, options))
    assert edit.new_text == MODEL.replace("Gama", "Gamma").replace("\nlocations", "\n  locations")

    (folder / "blocks.ddp").write_text("\n\ndef broken(")
    [finding] = await typed(3, edit.range, 'import "blocks.ddp"\n' + edit.new_text)
    assert "blocks.ddp:3" in finding.message

    client.text_document_did_close(lsp.DidCloseTextDocumentParams(document))
    assert await published.get() == []
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()


def test_a_session(tmp_path):
    asyncio.run(asyncio.wait_for(session(tmp_path), 120))


def test_calls_that_are_not_scalar_families_show_their_arguments_too():
    assert [name for name in highlight.DISTRIBUTIONS if f"{name}(" not in hints.usage(name)] == []
    for call in ("Spike(at, p, slab)", "GP(cov)", "Matern32(sd, range", "OrderedProbit(eta, cuts)", "quantile(x, q"):
        assert call in hints.usage(call.partition("(")[0])


def test_comments_and_strings_get_no_help():
    text = 'data y: real from "Normal"  # Normal'
    for offset in (text.index("Normal") + 1, len(text)):
        assert (hints.hover(Source("m", text), offset), hints.completions(text, offset)) == ("", {})
