// The script that JupyterLab loads. It calls only `init` and `get`, so no bundler is needed.
(() => {
  /** @type {import("./shared.js").Scope} */
  let scope = {};

  const container = {
    /** @param {typeof scope} given */
    init(given) {
      scope = given;
    },
    async get() {
      const { plugins } = await import("./index.js");
      const exports = { __esModule: true, default: await plugins(scope) };
      return () => exports;
    },
  };

  const page = /** @type {{ _JUPYTERLAB?: Record<string, object> }} */ (window);
  (page._JUPYTERLAB ??= {})["notebook-chat"] = container;
})();
