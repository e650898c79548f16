// Real Chromium behind lines of JSON: `[step, ...arguments]` in, `{ ok }` or `{ error }` out.
//
//   node browser.mjs PEERS CHROMIUM

import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const [peers, executablePath] = process.argv.slice(2);
const { chromium } = createRequire(`${peers}/`)('playwright-core');
const PATIENCE_MS = 100_000;
const SCREENS = {
  desktop: { viewport: { width: 1280, height: 800 } },
  phone: { viewport: { width: 390, height: 780 }, deviceScaleFactor: 2, isMobile: true, hasTouch: true },
};

const browser = await chromium.launch({ executablePath });
/** Script errors and breaches of the page's content security policy. */
const faults = [];
const pages = new Map();
let page;

/** A selector that begins with `canvas ` looks inside the canvas's frame. */
function find(selector) {
  const inFrame = selector.match(/^canvas (.*)/s)?.[1];
  return inFrame ? page.frameLocator('iframe').locator(inFrame) : page.locator(selector);
}

const steps = {
  /** Each name is a browser of its own, with its own storage. */
  async use(name, screen = 'desktop') {
    if (!pages.has(name)) {
      const context = await browser.newContext({ ...SCREENS[screen], ignoreHTTPSErrors: true, locale: 'en-GB', timezoneId: 'Europe/Berlin' });
      context.setDefaultTimeout(PATIENCE_MS);
      const opened = await context.newPage();
      opened.on('pageerror', (error) => faults.push(error.stack));
      opened.on('console', (message) => /Content Security Policy|TrustedHTML/.test(message.text()) && faults.push(message.text()));
      opened.on('dialog', (dialog) => (dialog.type() === 'confirm' ? dialog.accept() : faults.push(`an alert: ${dialog.message()}`)));
      pages.set(name, opened);
    }
    page = pages.get(name);
  },
  open: (url) => page.goto(url).then(() => {}),
  reload: () => page.reload().then(() => {}),
  click: (selector) => find(selector).first().click(),
  fill: (selector, text) => find(selector).fill(text),
  choose: (selector, label) => find(selector).selectOption({ label }),
  press: (key) => page.keyboard.press(key),
  attach: (...paths) => find('input[type=file]').setInputFiles(paths),
  /** Clicks, and keeps the download that follows at `path`. Gives the name that the page proposed. */
  async download(selector, path) {
    const [download] = await Promise.all([page.waitForEvent('download'), find(selector).first().click()]);
    await download.saveAs(path);
    return download.suggestedFilename();
  },
  see: (selector) => find(selector).first().innerText(),
  miss: (selector) => find(selector).first().waitFor({ state: 'hidden' }),
  count: (selector) => find(selector).count(),
  evaluate: (expression) => page.evaluate(expression),
  devtools: async (method) => (await page.context().newCDPSession(page)).send(method),
  faults: () => faults.splice(0),
  async picture(path, colorScheme) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path });
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [step, ...given] = JSON.parse(line);
  try {
    console.log(JSON.stringify({ ok: (await steps[step](...given)) ?? null }));
  } catch (error) {
    const shown = await page?.locator('body').innerText();
    console.log(JSON.stringify({ error: [error.message, ...faults, `The page shows:\n${shown}`].join('\n') }));
  }
}
await browser.close();
