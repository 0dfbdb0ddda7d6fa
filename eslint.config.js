import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build/", "build-*/", ".peers/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["tests/**", "docs/examples/**"], languageOptions: { globals: globals.node } },
  { files: ["gateway/client/**"], languageOptions: { globals: globals["shared-node-browser"] } },
  {
    files: ["docs/examples/chat.js", "gateway/console/**", "tests/browser/{pages,console}*.js", "tests/bench/console.js"],
    languageOptions: { globals: globals.browser },
  },
  {
    files: ["gateway/console/**"],
    rules: {
      "no-restricted-properties": ["error", ...["innerHTML", "outerHTML", "insertAdjacentHTML"]
        .map((property) => ({ property, message: "Names and payloads must stay text." }))],
    },
  },
];
