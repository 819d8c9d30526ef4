import { createLucideIcon } from "lucide-react";
import { siTelegram, siWechat } from "simple-icons";

const solid = { fill: "currentColor", stroke: "none", key: "mark" };

export const Telegram = createLucideIcon("telegram", [["path", { d: siTelegram.path, ...solid }]]);
export const WeChat = createLucideIcon("wechat", [["path", { d: siWechat.path, ...solid }]]);
