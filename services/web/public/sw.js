// Keeps the page and the files that it names, so that the app opens without a connection. It stores no session's data.

const cacheName = "baton";
/** A connection that has gone silent never fails by itself. */
const patienceMs = 5000;
const isAppPage = (path) => /^\/(s\/.+|[a-z]*)$/.test(path) && !/^\/(login|metrics|healthz|readyz)$/.test(path);

async function keep(page) {
  const cache = await caches.open(cacheName);
  const html = await page.clone().text();
  if (!page.ok || html === (await (await cache.match("/", { ignoreVary: true }))?.text())) return;
  const files = Array.from(html.matchAll(/(?:src|href)="(\/assets\/[^"]+)"/g), ([, path]) => path);
  await cache.addAll([...files, "/icon.svg"]);
  await cache.put("/", page);
  for (const { url } of await cache.keys()) {
    const { pathname } = new URL(url);
    if (pathname.startsWith("/assets/") && !files.includes(pathname)) await cache.delete(url);
  }
}

async function openPage(event) {
  const fresh = fetch(event.request);
  event.waitUntil(fresh.then((page) => keep(page.clone())).catch(() => {}));
  const kept = await caches.match("/", { ignoreVary: true });
  if (!kept) return fresh;
  const late = new Promise((resolve) => setTimeout(resolve, patienceMs, kept));
  // A proxy answers with 502 while the coordinator is away.
  return Promise.race([
    fresh.then(
      (page) => (page.status >= 500 ? kept : page),
      () => kept,
    ),
    late,
  ]);
}

addEventListener("install", (event) =>
  event.waitUntil(
    fetch("/")
      .then(keep)
      .then(() => skipWaiting()),
  ),
);

addEventListener("fetch", (event) => {
  const { request } = event;
  const { pathname } = new URL(request.url);
  if (request.mode === "navigate" && isAppPage(pathname)) event.respondWith(openPage(event));
  else if (pathname.startsWith("/assets/") || pathname === "/icon.svg")
    event.respondWith(caches.match(request, { ignoreVary: true }).then((kept) => kept ?? fetch(request)));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  const path = event.notification.data?.path ?? "/";
  const show = (windows) =>
    windows.find(({ url }) => new URL(url).pathname === path)?.focus() ?? clients.openWindow(path);
  event.waitUntil(clients.matchAll({ type: "window", includeUncontrolled: true }).then(show));
});
