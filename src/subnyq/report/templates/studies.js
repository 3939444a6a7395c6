document.getElementById("find").onchange = ({ target }) => {
  location.search = new URLSearchParams({ find: target.value });
};
