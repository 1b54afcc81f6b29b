import js from "@eslint/js";
import globals from "globals";

const MARKUP = "/^(innerHTML|outerHTML|insertAdjacentHTML)$/";

export default [
  js.configs.recommended,
  {
    files: ["static/**/*.js"],
    languageOptions: { ecmaVersion: 2022, globals: globals.browser },
    rules: {
      eqeqeq: "error",
      // Prettier leaves comments and strings as long as they are.
      "max-len": ["error", 100],
      "no-eval": "error",
      "no-var": "error",
      "prefer-const": "error",
      "no-restricted-syntax": [
        "error",
        {
          selector: `MemberExpression[property.name=${MARKUP}]`,
          message: "Text from users, files and models stays text: build elements instead.",
        },
        {
          selector: ":matches(ImportDeclaration, ImportExpression)[source.value=/^[^.]/]",
          message: "No bundler resolves a package's name: use `shared`.",
        },
      ],
    },
  },
  { files: ["static/remoteEntry.js"], languageOptions: { sourceType: "script" } },
];
