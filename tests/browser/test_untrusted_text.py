"""What models and tools write runs nothing and fetches nothing, in any view."""

from playwright.sync_api import expect

from tests.support.server import Model, Script, ScriptedServer

MATH = r"Math: $x^2$ and \(y^2\), at $5 or $10."
LIVE_MARKUP = "img, iframe, video, object, link, script, [onerror], [onload], [href^=javascript i]"


def hostile(bait):
    ran = "window.ran=1"
    return "\n\n".join(
        [
            f'<script>{ran}</script><img src="{bait}/img" onerror="{ran}">',
            f'</pre></details></div><iframe src="{bait}/frame"></iframe><svg onload="{ran}"/>',
            f"<style>body{{background:url({bait}/css)}}</style>",
            f"![picture]({bait}/markdown) [link](javascript:{ran}) <javascript:{ran}>",
            rf"$\href{{javascript:{ran}}}{{x}}$ $\style{{background:url({bait}/style)}}{{x}}$",
            rf"$$\bbox[background:url({bait}/bbox)]{{x}}$$ \(\require{{{bait}/require}}\)",
            rf"\begin{{equation}}\mmlToken{{mi}}[style='background:url({bait}/token)']{{x}}"
            r"\end{equation}",
            f"```html\n<img src='{bait}/code'>\n```",
        ]
    )


def test_nothing_runs_or_is_fetched_and_math_is_typeset(window, notebook, server):
    with ScriptedServer() as bait_server:
        bait = f"http://127.0.0.1:{bait_server.port}"
        text = hostile(bait)
        model = rf"<img/src={bait}/name/onerror=window.ran=1>$\href{{javascript:0}}{{x}}$"
        server.models[model] = Model()
        notebook("%%chat\nhello", "%%chat --tools\ngo", "%chat", "%chat models lab")
        window.run(1)
        window.output(1).get_by_role("combobox").select_option(f"lab/{model}")

        last = Script(f"{MATH}\n\n{text}\n\nEnd. More.", reasoning=text, chunk=200)
        last.hold_after = len(last.text) - len(" More.")
        server.script(Script(text, calls=[("run_python", {"code": f"print({text!r})"})]), last)
        window.start(2)
        reply = window.output(2)

        def check(place, *, math=True):
            if math:
                line = place.locator("p", has_text="Math:")
                expect(line.locator("mjx-container")).to_have_count(2)
                expect(line).to_contain_text("at $5 or $10.")
            place.locator("details").evaluate_all("all => all.forEach(each => each.open = true)")
            expect(place).to_contain_text("<img")
            assert place.locator(LIVE_MARKUP).count() == 0

        expect(reply.locator(".nbc-approval")).to_be_visible()
        check(reply, math=False)
        reply.get_by_role("button", name="Approve").click()
        reply.get_by_role("button", name="Reasoning").click()
        expect(reply.locator(".nbc-reasoning")).to_contain_text("<script>")
        expect(reply).to_contain_text("End.")
        check(reply)
        last.release.set()
        window.wait()
        expect(reply).to_contain_text("End. More.")
        check(reply)

        # The code that ran has become cell 3.
        window.run(4, 5)
        panel = window.output(4)
        check(panel.locator(".nbc-panel"))
        panel.get_by_role("button", name="Trajectory").click()
        check(panel.locator(".nbc-trajectory"), math=False)
        panel.get_by_role("button", name="Inspect request").click()
        expect(panel.get_by_label("Request number")).to_be_visible()
        check(panel.locator(".nbc-trajectory"), math=False)
        check(window.output(5), math=False)
        assert server.requests[-1].model == model

        # The bait is live: a real image does reach it.
        window.page.evaluate(
            "url => new Promise(done => Object.assign(new Image(), {onerror: done, src: url}))",
            f"{bait}/control",
        )
        assert [path for path, _ in bait_server.lookups] == ["/control"]
        assert window.page.evaluate("window.ran") is None
