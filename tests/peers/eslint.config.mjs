import { createRequire } from "node:module";

const require = createRequire(new URL("../../target/peers/node/", import.meta.url));

export default [
  require("@eslint/js").configs.recommended,
  { languageOptions: { globals: require("globals").node } },
];
