// Saves a text download as a file, even on a page that was opened from disk, where a browser would display it.
// Such a page cannot fetch a file, so the build writes each one a second time, as a script that holds its text.
{
  const { protocol, origin, pathname } = new URL("..", document.currentScript.src);
  const siteUrl = origin + pathname.replace(/\/$/, ""); // without any credentials

  const loadText = (url) =>
    new Promise((resolve, reject) => {
      const script = document.createElement("script");
      script.src = `${url}.js`;
      script.onload = () => resolve(script.fileText);
      script.onerror = reject;
      document.head.append(script);
    });

  // The build may not know where the site will be served, and a notebook's install cell fetches the wheel from there.
  const insertSiteUrl = (text) => {
    const notebook = JSON.parse(text);
    const cell = notebook.cells.find(({ metadata }) => metadata.tags?.includes("install"));
    cell.source = cell.source.map((line) =>
      line.startsWith("site_url = ") ? `site_url = ${JSON.stringify(siteUrl)}\n` : line,
    );
    return JSON.stringify(notebook, null, 1);
  };

  const createFileUrl = async (url) => {
    const text = await loadText(url);
    const needsSiteUrl = url.endsWith(".ipynb") && protocol.startsWith("http");
    return URL.createObjectURL(new Blob([needsSiteUrl ? insertSiteUrl(text) : text], { type: "application/octet-stream" }));
  };

  document.addEventListener("click", async (event) => {
    const link = event.target.closest('a.download:is([href$=".ipynb"], [href$=".txt"])');
    if (!link) return;
    event.preventDefault();
    const download = document.createElement("a");
    download.download = link.pathname.split("/").at(-1);
    // If the script is missing, the browser follows the link itself and reports any failure.
    download.href = await createFileUrl(link.href).catch(() => link.href);
    download.click();
  });
}
