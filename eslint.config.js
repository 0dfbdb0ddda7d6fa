import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build/", "build-*/", ".peers/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["tests/**", "docs/examples/**"], languageOptions: { globals: globals.node } },
  { files: ["gateway/client/**"], languageOptions: { globals: globals["shared-node-browser"] } },
  {
    files: ["docs/examples/chat.js", "tests/browser/pages.test.js"],
    languageOptions: { globals: globals.browser },
  },
];
