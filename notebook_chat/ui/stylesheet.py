"""The look of the widgets. Colours come from Colab's theme or JupyterLab's, with defaults."""

from typing import Any

from ipywidgets import HTML

from notebook_chat.ui.context import Component
from notebook_chat.views.style import STYLESHEET

_CSS = """
.nbc-live{--line:var(--colab-border-color,var(--jp-border-color2,#8884));
--soft:var(--colab-secondary-text-color,var(--jp-ui-font-color2,#777));
--ink:var(--colab-primary-text-color,var(--jp-ui-font-color1,inherit));
--wash:var(--colab-secondary-surface-color,var(--jp-layout-color2,#8882));
--accent:var(--jp-brand-color1,#1976d2);--jp-widgets-inline-height:24px;padding:2px 0}
.nbc-live.nbc-live,.nbc-live .jupyter-widgets{margin:0;min-width:0;overflow:visible}
.nbc-live.nbc-stack,.nbc-live .nbc-stack{flex-direction:column}
.nbc-live.nbc-row,.nbc-live .nbc-row{flex-wrap:wrap;align-items:center;gap:4px 6px}
.nbc-live .nbc-sheet,.nbc-live .widget-box:empty,.nbc-live .nbc-notes:has(>div:empty){display:none}
.nbc-live .widget-html-content,.nbc-live .widget-htmlmath-content{min-width:0;flex:1;
line-height:var(--jp-content-line-height,1.5);
color:var(--colab-primary-text-color,var(--jp-content-font-color1,inherit))}
.nbc-live label.widget-label{position:absolute;width:1px;height:1px;overflow:hidden;
clip-path:inset(50%)}
.nbc-live .widget-dropdown,.nbc-live .widget-text{width:auto;flex:0 1 auto}
.nbc-live .widget-dropdown>select,.nbc-live .widget-text input[type]{border:1px solid var(--line);
border-radius:4px;font-size:12px;text-overflow:ellipsis;width:100%;
color:var(--colab-primary-text-color,var(--jp-widgets-input-color));
background-color:var(--colab-secondary-surface-color,var(--jp-widgets-input-background-color))}
.nbc-live .widget-dropdown>select{background-repeat:no-repeat;background-size:4px 4px;
background-position:right 11px center,right 7px center;background-image:
linear-gradient(45deg,#0000 50%,var(--soft) 50%),linear-gradient(135deg,var(--soft) 50%,#0000 50%)}
.nbc-live .nbc-models{flex:3 1 170px;max-width:260px}
.nbc-live .nbc-filter{flex:1 1 48px;max-width:150px}
.nbc-live .nbc-search{flex:1 1 120px}
.nbc-live .nbc-number{width:80px;margin-left:auto}
.nbc-live .jupyter-button{width:auto;height:24px;line-height:22px;padding:0 8px;font-size:12px;
flex:none;border:1px solid var(--line);border-radius:4px;background:none;color:var(--ink)}
.nbc-live.nbc-live .jupyter-button:enabled:is(:hover,:focus,:active,.mod-active){box-shadow:none;
outline:0}
.nbc-live .jupyter-button:enabled:is(:hover,.mod-active){background:var(--wash);color:var(--ink)}
.nbc-live.nbc-live.nbc-live :is(.jupyter-button,select,input):focus-visible{
outline:2px solid var(--accent);outline-offset:-1px}
.nbc-live .jupyter-button:disabled{opacity:.5}
.nbc-live .jupyter-button.nbc-primary:enabled{background:var(--accent);border-color:var(--accent);
color:var(--jp-ui-inverse-font-color0,#fff)}
.nbc-live .jupyter-button:is(.nbc-tab,.nbc-fold),.nbc-live :is(.nbc-versions,.nbc-pager)
.jupyter-button{border-color:transparent;color:var(--soft)}
.nbc-live .jupyter-button.nbc-tab.mod-active{background:none;border-radius:0;
border-bottom:2px solid var(--accent)}
.nbc-live .nbc-toolbar>.nbc-tab+:not(.nbc-tab),.nbc-live .nbc-meter{margin-left:auto}
.nbc-live .nbc-versions{gap:0}
.nbc-live .nbc-tabs{margin-top:6px}
.nbc-live :is(.nbc-where,.nbc-meter,.nbc-status)>div{font-size:12px;line-height:24px;
color:var(--soft);overflow-wrap:anywhere}
.nbc-live progress{appearance:none;width:90px;height:5px;margin:0 4px;vertical-align:middle;
border:0;border-radius:3px;overflow:hidden;background:var(--wash);--fill:var(--accent)}
.nbc-live progress::-webkit-progress-bar{background:none}
.nbc-live progress::-webkit-progress-value{background:var(--fill)}
.nbc-live progress::-moz-progress-bar{background:var(--fill)}
.nbc-live .nbc-full progress{--fill:var(--jp-warn-color1,#f57c00)}
.nbc-live .nbc-page{display:flex;flex-direction:column;align-items:stretch;max-height:480px;
overflow:auto;margin-top:6px;padding:4px 12px;border:1px solid var(--line);border-radius:4px}
.nbc-live .nbc-page>div{flex:none}
.nbc-live .nbc-chat{flex-direction:column-reverse}
.nbc-live .nbc-stack>.nbc-row:has(+.nbc-trajectory),.nbc-live .nbc-running{margin-top:6px}
.nbc-live .nbc-pager{justify-content:center;margin-top:2px}
.nbc-live .nbc-winners{margin-bottom:6px}
.nbc-live .nbc-lanes{flex-wrap:wrap;gap:8px 16px}
.nbc-live .nbc-lane{flex:1 1 260px}
.nbc-live .nbc-lane:not(:only-child)>.nbc-status{order:-1}
.nbc-live .nbc-fold.nbc-fold:enabled{align-self:start;padding:0 14px;background:none}
.nbc-live .nbc-fold::before{content:"\\25B8\\A0" / ""}
.nbc-live .nbc-fold.mod-active::before{content:"\\25BE\\A0" / ""}
.nbc-live .nbc-reasoning{opacity:.7}
.nbc-live .nbc-piece>div>div{display:flow-root}
.nbc-live .nbc-dot{display:inline-block;width:8px;height:8px;border-radius:50%;margin-right:6px}
.nbc-live .nbc-approval{gap:8px;margin-top:4px;padding:8px 12px;border:1px solid var(--accent);
border-radius:4px}
.nbc-live .nbc-approval pre{margin:4px 0 0;white-space:pre-wrap;overflow-wrap:anywhere;
unicode-bidi:bidi-override;direction:ltr;font-family:var(--jp-code-font-family,monospace);
font-size:var(--jp-code-font-size,13px);line-height:1.35}
.nbc-live.nbc-alone{align-items:start}
.nbc-live.nbc-alone>.nbc-running{flex:1;margin:0}
@media(prefers-reduced-motion:no-preference){.nbc-pulse{animation:nbc-pulse 1s infinite alternate}}
@media(max-width:760px){.jp-OutputArea-output:has(.nbc,.nbc-live){padding-left:8px}}
@keyframes nbc-pulse{to{opacity:.3}}
.nbc-still:not(.jp-OutputArea *),
.jp-OutputArea-child:has(.nbc-still):has(+* .nbc-panel:not(.jupyter-widgets-disconnected)),
.nbc-live.nbc-live.jupyter-widgets-disconnected{display:none}
.jp-OutputArea-child:has(.nbc-mark):has(+* .nbc-running:not(.jupyter-widgets-disconnected))
{opacity:.4}
"""


def stylesheet(owner: Component) -> Any:
    """Makes the style widget for an outermost box, as each output may be in its own frame."""
    return owner.make(HTML, "nbc-sheet", value=f"{STYLESHEET}<style>{_CSS}</style>")
