#include "hub/hub.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "console.hpp"
#include "hub/http.hpp"

namespace tenon::host {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr int kAttempts = 4;
constexpr std::string_view kIndex = "model.safetensors.index.json";

bool switched_on(const char* name) {
  const std::string value = variable({name}, "0");
  return value == "1" || std::string_view("tTyY").find(value[0]) != std::string_view::npos ||
         value == "ON" || value == "on";
}

long timeout(const char* name) {
  return std::clamp(std::strtol(variable({name}, "10").c_str(), nullptr, 10), 1L, 3600L);
}

fs::path hub_home() {
  const fs::path caches = variable({"XDG_CACHE_HOME"}, variable({"HOME"}, ".") + "/.cache");
  return variable({"HF_HOME"}, caches / "huggingface");
}

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

/// Names from the hub become paths and URLs, so none may lead elsewhere.
const std::string& checked_name(const std::string& name, std::string_view kind) {
  const bool plain = std::ranges::all_of(name, [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("._-+/").find(static_cast<char>(letter)) != std::string_view::npos;
  });
  if (!plain || name.empty() || name[0] == '/' || name.find("..") != std::string::npos) {
    throw std::runtime_error(std::string("\"").append(name).append("\" is no valid ").append(kind));
  }
  return name;
}

class FileLock {
 public:
  explicit FileLock(const fs::path& path) {
    fs::create_directories(path.parent_path());
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0664);
    flock(descriptor_, LOCK_EX);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock() { close(descriptor_); }

 private:
  int descriptor_;
};

class Repository {
 public:
  explicit Repository(const std::string& model) : model_(model) {
    const std::string rest = model.substr(3);
    const size_t slash = rest.find('/');
    if (slash == std::string::npos || slash == 0 || slash + 1 == rest.size()) {
      throw std::runtime_error(model + ": a model on the hub is hf:owner/name");
    }
    const size_t end = std::min(rest.find('/', slash + 1), rest.size());
    const size_t at = std::min(rest.find('@'), end);
    id_ = checked_name(rest.substr(0, at), "repository");
    revision_ = at < end ? checked_name(rest.substr(at + 1, end - at - 1), "revision") : "main";
    file_ = end + 1 < rest.size() ? checked_name(rest.substr(end + 1), "file name") : "";
    const fs::path cache = variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub");
    const std::string name = "models--" + id_.substr(0, slash) + "--" + id_.substr(slash + 1);
    folder_ = cache / name;
    locks_ = cache / ".locks" / name;
    endpoint_ = variable({"HF_ENDPOINT"}, "https://huggingface.co");
    endpoint_.erase(endpoint_.find_last_not_of('/') + 1);
    token_ = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"},
                      first_word(variable({"HF_TOKEN_PATH"}, hub_home() / "token")));
  }

  fs::path locate(Parts parts) {
    if (switched_on("HF_HUB_OFFLINE")) {
      return cached(parts, model_ + " is not in the cache, and HF_HUB_OFFLINE is set");
    }
    try {
      return fetch_snapshot(parts);
    } catch (const NetworkError& error) {
      fs::path path =
          cached(parts, "cannot get " + model_ + " from " + endpoint_ + ": " + error.what());
      notice("using the cached " + model_ + ": " + error.what());
      return path;
    }
  }

 private:
  static bool has_safetensors(const Names& files) {
    return files.contains("model.safetensors") || files.contains(std::string(kIndex));
  }

  static Names indexed_shards(const fs::path& index) {
    try {
      Names names;
      const auto content = nlohmann::json::parse(std::ifstream(index));
      for (const nlohmann::json& shard : content.at("weight_map")) {
        names.insert(shard.get<std::string>());
      }
      return names;
    } catch (const nlohmann::json::exception&) {
      throw std::runtime_error(index.string() + " is no JSON with a weight_map of file names");
    }
  }

  fs::path fetch_snapshot(Parts parts) {
    const Names files = list();
    const std::string gguf = choose_gguf(files);
    if (gguf.empty() && parts == Parts::All && !has_safetensors(files)) {
      throw std::runtime_error(model_ +
                               " has neither model.safetensors, nor its index, nor a GGUF file");
    }
    for (const std::string& name :
         gguf.empty() ? folder_files(files, parts) : shards(files, gguf)) {
      download(name);
    }
    if (gguf.empty() && parts == Parts::All && !files.contains("model.safetensors")) {
      for (const std::string& name : indexed_shards(snapshot() / kIndex)) {
        download(name);
      }
    }
    if (revision_ != commit_) {
      fs::create_directories(folder_ / "refs");
      std::ofstream(folder_ / "refs" / revision_) << commit_;
    }
    return gguf.empty() ? snapshot() : snapshot() / gguf;
  }

  fs::path snapshot() const { return folder_ / "snapshots" / commit_; }

  static void require_success(const HttpResponse& response, const std::string& what) {
    const long status = response.status;
    if (status / 100 != 2) {
      const char* cure = status == 404 ? ": check the name"
                         : status == 401 || status == 403
                             ? ": check the name, and set HF_TOKEN if the model is gated or private"
                             : "";
      throw NetworkError("it answered " + std::to_string(status) + " for " + what + cure);
    }
  }

  /// Throws `otherwise` if the cache lacks the parts.
  fs::path cached(Parts parts, const std::string& otherwise) {
    commit_ = fs::exists(folder_ / "refs" / revision_) ? first_word(folder_ / "refs" / revision_)
                                                       : revision_;
    Names files;
    for (std::error_code absent;
         const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(), absent)) {
      files.insert(entry.path().lexically_relative(snapshot()));
    }
    const std::string gguf = files.contains(file_) || file_.empty() ? choose_gguf(files) : "";
    const bool whole = !gguf.empty() ||
                       (file_.empty() && (parts == Parts::All ? has_safetensors(files)
                                                              : files.contains("tokenizer.json")));
    if (commit_.empty() || !whole) {
      throw std::runtime_error(otherwise);
    }
    return gguf.empty() ? snapshot() : snapshot() / gguf;
  }

  Names list() {
    std::string body;
    require_success(fetch({endpoint_ + "/api/models/" + id_ + "/revision/" + revision_, token_,
                           timeout("HF_HUB_ETAG_TIMEOUT"), 0,
                           [&](const HttpResponse&, std::string_view piece) { body += piece; }}),
                    "the list of its files");
    Names files;
    try {
      const nlohmann::json listing = nlohmann::json::parse(body);
      commit_ = checked_name(listing.at("sha").get<std::string>(), "commit");
      for (const nlohmann::json& sibling : listing.at("siblings")) {
        files.insert(sibling.at("rfilename").get<std::string>());
      }
    } catch (const nlohmann::json::exception&) {
      throw NetworkError("its answer is no list of files");
    }
    return files;
  }

  /// Empty if the model is a folder.
  std::string choose_gguf(const Names& files) const {
    if (files.contains(file_) || (file_.empty() && has_safetensors(files))) {
      return file_;
    }
    std::vector<std::string> choices;
    std::ranges::copy_if(files, std::back_inserter(choices), [](const std::string& name) {
      return name.ends_with(".gguf") && (name.find("-of-0") == std::string::npos ||
                                         name.find("-00001-of-") != std::string::npos);
    });
    if (file_.empty() && choices.size() <= 1) {
      return choices.empty() ? "" : choices[0];
    }
    std::string line = model_ + (file_.empty() ? ": add a file to the name, one of:"
                                               : ": there is no such file; the GGUF files are:");
    for (const std::string& name : choices) {
      line += " /" + name;
    }
    throw std::runtime_error(line);
  }

  static Names shards(const Names& files, const std::string& gguf) {
    constexpr size_t kDigits = 5;
    const size_t mark = gguf.rfind("-of-");
    Names all{gguf};
    std::ranges::copy_if(files, std::inserter(all, all.end()), [&](const std::string& name) {
      return mark != std::string::npos && mark > kDigits && name.size() == gguf.size() &&
             name.starts_with(gguf.substr(0, mark - kDigits)) && name.ends_with(gguf.substr(mark));
    });
    return all;
  }

  static Names folder_files(const Names& files, Parts parts) {
    const Names small{"config.json", "generation_config.json", "tokenizer.json",
                      "tokenizer_config.json", "chat_template.jinja"};
    const bool single = files.contains("model.safetensors");
    Names wanted;
    std::ranges::copy_if(files, std::inserter(wanted, wanted.end()), [&](const std::string& name) {
      const bool weights = name == (single ? "model.safetensors" : kIndex);
      return small.contains(name) || (weights && parts == Parts::All);
    });
    return wanted;
  }

  /// Continues a partial file, across broken connections too.
  void resume(const std::string& url, const std::string& name, const fs::path& partial,
              uint64_t size) const {
    Progress progress("downloading " + name, size, !switched_on("HF_HUB_DISABLE_PROGRESS_BARS"));
    for (int attempt = 1;; ++attempt) {
      std::ofstream file(partial, std::ios::binary | std::ios::app);
      uint64_t done = fs::file_size(partial);
      bool started = false;
      const auto append = [&](const HttpResponse& response, std::string_view piece) {
        if (!std::exchange(started, true) && response.status != 206) {
          fs::resize_file(partial, done = 0);
        }
        if (!file.write(piece.data(), std::ssize(piece)).flush()) {
          throw std::runtime_error("cannot write " + partial.string() + ": is the disk full?");
        }
        progress.update(done += piece.size());
      };
      try {
        if (done != size || size == 0) {
          require_success(fetch({url, token_, timeout("HF_HUB_DOWNLOAD_TIMEOUT"),
                                 done < size ? done : 0, append}),
                          name);
        }
        if (done == size || size == 0) {
          return;
        }
        throw NetworkError("it has " + std::to_string(done) + " bytes of " + std::to_string(size));
      } catch (const NetworkError& error) {
        if (attempt == kAttempts) {
          throw NetworkError("the download of " + name + " broke off (" + error.what() +
                             "); run again to resume it");
        }
      }
    }
  }

  void download(const std::string& name) const {
    const fs::path link = snapshot() / checked_name(name, "file name");
    if (fs::exists(link)) {
      return;
    }
    const std::string url = endpoint_ + "/" + id_ + "/resolve/" + commit_ + "/" + name;
    HttpResponse head = fetch({url, token_, timeout("HF_HUB_ETAG_TIMEOUT")});
    require_success(head, name);
    std::string tag =
        head.headers[head.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag"];
    tag.erase(0, tag.starts_with("W/") ? 2 : 0);
    std::erase(tag, '"');
    const fs::path blob = folder_ / "blobs" / fs::path(checked_name(tag, "ETag")).filename();
    const std::string size =
        head.headers[head.headers.contains("x-linked-size") ? "x-linked-size" : "content-length"];

    const FileLock lock(locks_ / blob.filename().concat(".lock"));
    fs::create_directories(blob.parent_path());
    fs::create_directories(link.parent_path());
    if (!fs::exists(blob)) {
      const fs::path partial = fs::path(blob).concat(".incomplete");
      resume(url, name, partial, std::strtoull(size.c_str(), nullptr, 10));
      fs::rename(partial, blob);
    }
    if (!fs::exists(link)) {
      fs::remove(link);  // it may dangle
      fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
    }
  }

  std::string model_;
  std::string id_;
  std::string revision_;
  std::string file_;
  std::string commit_;
  std::string endpoint_;
  std::string token_;
  fs::path folder_;
  fs::path locks_;
};

}  // namespace

std::string locate_model(const std::string& model, Parts parts) {
  return model.starts_with("hf:") ? Repository(model).locate(parts).string() : model;
}

}  // namespace tenon::host
