// Commands name the run folder. Opened from that folder, the page knows its whole path, so they work anywhere.
// The path is not written into the file, which may be passed on.

if (location.protocol === "file:") {
  const parts = location.pathname.split("/").slice(0, -1).map(decodeURIComponent);
  const path = parts.join("/").replace(/^\/(?=\w:\/)/, ""); // on Windows, no slash comes before the drive
  const quoted = /^[\w@%+=:,./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'"'"'`)}'`;
  for (const node of document.querySelectorAll("[data-folder]")) {
    if (node.dataset.folder === parts.at(-1)) node.textContent = quoted;
  }
}
