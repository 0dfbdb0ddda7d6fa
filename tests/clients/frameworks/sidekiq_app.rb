# Sidekiq's side of queues.py.
require "sidekiq"

Redis.silence_deprecations = true
Sidekiq.configure_client { |config| config.redis = {url: ENV.fetch("WEIR_URL")} }
Sidekiq.configure_server do |config|
  config.redis = {url: ENV.fetch("WEIR_URL")}
  config.options[:poll_interval_average] = 0.1
end

class Record
  include Sidekiq::Job

  def perform(label)
    sleep 0.005 until label != "hold" || File.exist?("release")
    File.write("journal", "#{label}\n", mode: "a")
  end
end

class Fail < Record
  sidekiq_options retry: 1

  def perform(label)
    super
    raise "#{label} failed"
  end
end
