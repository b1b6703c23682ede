// Finds the commands in a message, so that one click selects exactly what is to be pasted.

import { el } from "./dom.js";

// Any other word after "logplayer" is prose, as in "the schema logplayer has format 2".
const names = `append backup bench check-shard completion cutover demo doctor drain dump get help log producer read
  reload restore route serve shard source status table target trace verify version wait`.split(/\s+/);

// Quoted text is taken in one step, so that nothing inside it ends the command.
const step = /'[^']*'|"[^"]*"|\\.|[^]/.source;

// A command ends with its clause, or at a bracket. A name may end in a full stop, if a flag follows.
const end = /[.,;:]?(?:$|\n)|[.,;:] (?!--)|[)`][.,;:]?(?:$|\s)| \(/.source;

const command = new RegExp(`\\b(logplayer (?:${names.join("|")})\\b(?:${step})*?)(?=${end})`);

export const withCommands = (text) => text.split(command).map((part, i) => (i % 2 ? el("code", {}, part) : part));
