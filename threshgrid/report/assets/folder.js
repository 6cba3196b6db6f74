// Commands name the run folder. Opened from that folder, the page knows its whole path, so they work anywhere.
// The path is not written into the file, which may be passed on.

if (location.protocol === "file:") {
  // Unlike decodeURIComponent, this way of decoding lets a bare percent sign stand.
  const query = new URLSearchParams(`path=${location.pathname.replace(/[+&]/g, encodeURIComponent)}`);
  const parts = query.get("path").split("/").slice(0, -1);
  const path = parts.join("/").replace(/^\/(?=\w:\/)/, ""); // on Windows, no slash comes before the drive
  const quoted = /^[\w@%+=:,./-]+$/.test(path) ? path : `'${path.replaceAll("'", `'"'"'`)}'`;
  for (const node of document.querySelectorAll("[data-folder]")) {
    if (node.dataset.folder === parts.at(-1)) node.textContent = quoted;
  }
}
