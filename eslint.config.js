import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["build/", "build-*/", ".peers/"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { files: ["tests/**", "docs/examples/**"], languageOptions: { globals: globals.node } },
];
