import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export function launchChromium() {
  return chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    // Only the sites of these tests resolve, and they are on loopback.
    args: ["--disable-gpu", "--disable-quic", "--no-proxy-server",
      "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
}

/** A page whose `complaints` are its uncaught errors and its breaches of the Content-Security-Policy. */
export async function newPage(browser, options) {
  const page = await browser.newPage(options);
  page.complaints = [];
  page.on("pageerror", (error) => page.complaints.push(error.message));
  page.on("console", (line) => /Content.Security.Policy/.test(line.text()) && page.complaints.push(line.text()));
  return page;
}
