// The console in headless Chromium.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after } from "node:test";
import { launchChromium, newPage } from "./chromium.js";

/** Has no space, so that it can be a client's name. */
export const MARKUP = "<img/src=x/onerror=alert(1)><b>bold</b>";

const browser = await launchChromium();
after(() => browser.close());

/** Through the rig's proxy. The test fails if the page throws, breaks its policy or shows markup. */
export async function openConsole(context, rig, hash = "", options = {}) {
  const page = await newPage(browser, options);
  page.setDefaultTimeout(20_000);
  context.after(async () => {
    const injected = await page.locator("img, b").count();
    await page.close();
    assert.deepEqual({ complaints: [...new Set(page.complaints)], injected }, { complaints: [], injected: 0 });
  });
  await page.goto(`${rig.proxy.url}/${hash}`);
  return page;
}

export async function signIn(page, user, password) {
  await page.getByLabel("User", { exact: true }).fill(user);
  await page.getByLabel("Password").fill(password);
  await page.keyboard.press("Enter");
}

/** Makes the manual's read-only user, `viewer`, whose password is `PASSWORD`. */
export function addViewer(rig) {
  const manual = readFileSync(new URL("../../docs/console.md", import.meta.url), "utf8");
  return rig.redis.acl("SETUSER", ...manual.match(/^ACL SETUSER (viewer .*)$/m)[1].split(" "));
}

/** Presses a button of the open confirmation. */
export function answer(page, name) {
  return page.getByRole("dialog").getByRole("button", { name }).click();
}
