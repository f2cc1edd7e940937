// Makes plain links and copy buttons work in Streamlit, and keeps the reader's place. It runs at the end of every redraw.
(() => {
  const scroller = () => document.querySelector('[data-testid="stMain"]');

  // Streamlit redraws for the new URL on popstate. A real page load would lose an uploaded capture.
  function redraw(scrollTop) {
    dispatchEvent(new PopStateEvent("popstate"));
    window.prefixwatch.scrollTop = scrollTop;
  }

  function follow(event) {
    const link = event.target.closest(".pw-root a[href]");
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    history.replaceState({ scrollTop: scroller().scrollTop }, "");
    if (link.href !== location.href) history.pushState({}, "", link.href);
    const stays = link.hasAttribute("data-stay");
    if (!stays) scroller().scrollTop = 0;
    redraw(stays ? undefined : 0);
    window.prefixwatch.reveals = link.dataset.reveals;
    uncover();
  }

  // On a narrow screen the sidebar covers the page, and Streamlit leaves it open, even from an earlier visit.
  function uncover() {
    const open = '[data-testid="stSidebar"][data-collapsed="false"] [data-testid="stSidebarCollapseButton"] button';
    if (matchMedia("(max-width: 767px)").matches) document.querySelector(open)?.click();
  }

  // A redraw replaces our links and buttons, so the one that takes the focused one's place gets the focus.
  function keepFocus() {
    const old = window.prefixwatch.focused;
    if (!old || old.isConnected || document.activeElement !== document.body) return;
    const alike = [...document.querySelectorAll(`.pw-root ${old.tagName}`)].filter((each) => each.className === old.className);
    const hasText = (each) => each.textContent === old.textContent;
    const hasAddress = (each) => each.getAttribute("href") === old.getAttribute("href");
    const inPager = (each) => old.closest(".pw-pager") && each.closest(".pw-pager");
    const tests = [(each) => hasText(each) && hasAddress(each), hasText, inPager, hasAddress];
    tests.map((test) => alike.find(test)).find(Boolean)?.focus({ preventScroll: true });
  }

  async function copy(event) {
    const button = event.target.closest(".pw-copy");
    const code = button?.closest('[data-testid="stVerticalBlock"]').querySelector("pre code");
    if (!code) return;
    const label = button.lastChild;
    try {
      await navigator.clipboard.writeText(code.textContent);
      label.textContent = "Copied";
    } catch {
      // Only HTTPS and loopback have a clipboard.
      getSelection().selectAllChildren(code);
      label.textContent = "Selected: press Ctrl+C";
    }
    setTimeout(() => (label.textContent = "Copy"), 3000);
  }

  if (!window.prefixwatch) {
    window.prefixwatch = {};
    document.addEventListener("click", follow);
    document.addEventListener("click", copy);
    document.addEventListener("focusin", ({ target }) => (window.prefixwatch.focused = target.closest(".pw-root") && target));
    document.addEventListener("pointerdown", () => (window.prefixwatch.focused = null));
    new MutationObserver(keepFocus).observe(document.body, { childList: true, subtree: true });
    uncover();
    addEventListener("popstate", (event) => (window.prefixwatch.scrollTop = event.state?.scrollTop));
  }

  // Streamlit's login always returns to the first page, so the link that asked for it is kept here.
  const wanted = sessionStorage.getItem("prefixwatch-wanted");
  if (document.querySelector(".pw-login")) {
    sessionStorage.setItem("prefixwatch-wanted", location.href);
  } else if (wanted) {
    sessionStorage.removeItem("prefixwatch-wanted");
    history.replaceState({}, "", wanted);
    redraw(0);
  } else if (window.prefixwatch.scrollTop !== undefined) {
    scroller().scrollTop = window.prefixwatch.scrollTop;
    window.prefixwatch.scrollTop = undefined;
  } else if (window.prefixwatch.reveals) {
    document.querySelector(window.prefixwatch.reveals)?.scrollIntoView({ block: "nearest" });
  }
  window.prefixwatch.reveals = undefined;
})();
